package child

import "testing"

func TestBatchLine(t *testing.T) {
	const script = `C:\Program Files\nodejs\npm.cmd`
	for arg, want := range map[string]string{
		`test`:       `test`,
		`test\a.js`:  `test\a.js`,
		``:           `""`,
		`--grep=a|b`: `"--grep=a|b"`,
		`a dir\`:     `"a dir\\"`,
		`say \"hi"`:  `"say \\""hi"""`,
		`%PATH%`:     `"%%cd:~,%PATH%%cd:~,%"`,
	} {
		want = `cmd.exe /e:on /v:off /d /s /c ""` + script + `" ` + want + `"`
		if got, err := batchLine(script, []string{arg}); got != want || err != nil {
			t.Errorf("%s gives %s and %v, want %s", arg, got, err, want)
		}
	}
	if _, err := batchLine(script, []string{"a\nb"}); err == nil {
		t.Error("a line break would cut the command short")
	}
}

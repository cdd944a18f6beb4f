package child

import (
	"errors"
	"regexp"
	"strings"
)

var (
	plainArgument = regexp.MustCompile(`^[\w#$*+\-./:?@\\]+$`)
	// A backslash is special only in a run that ends at a quote.
	backslashesAtQuote = regexp.MustCompile(`(\\+)("|$)`)
	// Nothing escapes a percent sign on a command line, but an empty slice of %cd% after it keeps it from naming a variable.
	batchEscapes = strings.NewReplacer(`"`, `""`, `%`, `%%cd:~,%`)
)

// batchLine is the command line by which Windows runs a batch file. The quoting of
// os/exec is not that of cmd.exe, which would take the | in --grep=a|b for a pipe.
func batchLine(script string, args []string) (string, error) {
	words := []string{`"` + script + `"`}
	for _, arg := range args {
		if strings.ContainsAny(arg, "\r\n") {
			return "", errors.New("an argument of a batch file cannot hold a line break")
		}
		if !plainArgument.MatchString(arg) {
			arg = `"` + batchEscapes.Replace(backslashesAtQuote.ReplaceAllString(arg, "$1$1$2")) + `"`
		}
		words = append(words, arg)
	}
	return `cmd.exe /e:on /v:off /d /s /c "` + strings.Join(words, " ") + `"`, nil
}

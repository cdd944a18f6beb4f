package render

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the page's template, style and script
	"encoding/base64"
	"html/template"
	"io"
	"sync"

	"github.com/mongosleuth/mongosleuth/internal/plain"
	"github.com/mongosleuth/mongosleuth/internal/words"
)

const (
	// maxHTMLSize keeps a report small enough to attach to a post-mortem.
	maxHTMLSize = 5_000_000
	htmlRoom    = 1000
	maxHTMLText = 4000
)

var (
	//go:embed html/page.tmpl
	pageTemplate string
	//go:embed html/page.css
	pageStyle string
	//go:embed html/page.js
	pageScript string

	parsedTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Funcs(template.FuncMap{"text": htmlText}).Parse(pageTemplate))
	})
)

type htmlPage struct {
	Title, Subtitle string
	Sections        []htmlSection
	Style           template.CSS
	Script          template.JS
	// ScriptHash lets the content security policy allow this script and no other.
	ScriptHash string
}

// htmlSection is a heading with the blocks under it, so that an item can be
// boxed and kept together in print.
type htmlSection struct {
	Heading *heading
	Blocks  []block
}

// drawHTML gives the page less room until it is small enough.
func drawHTML(w io.Writer, build func(room int) *page) error {
	hash := sha256.Sum256([]byte(pageScript))
	for room := htmlRoom; ; room /= 4 {
		p := build(room)
		var out bytes.Buffer
		err := parsedTemplate().Execute(&out, htmlPage{
			Title: p.title, Subtitle: p.subtitle, Sections: sections(p.blocks),
			Style: template.CSS(pageStyle), Script: template.JS(pageScript),
			ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
		})
		if err != nil {
			return err
		}
		if out.Len() < maxHTMLSize || room == 0 {
			_, err = out.WriteTo(w)
			return err
		}
	}
}

func sections(blocks []block) []htmlSection {
	var all []htmlSection
	for _, b := range blocks {
		if b.Heading != nil || len(all) == 0 {
			all = append(all, htmlSection{Heading: b.Heading})
		}
		if last := &all[len(all)-1]; b.Heading == nil {
			last.Blocks = append(last.Blocks, b)
		}
	}
	return all
}

func htmlText(s string) string { return plain.Text(words.Cut(s, maxHTMLText)) }

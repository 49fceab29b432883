package githubtest

import (
	"regexp"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"
	"golang.org/x/net/html"
)

// Page is Markdown as a reader gets it.
type Page struct {
	// Prose is the text that is not code, a block to a line, and Code that which is.
	Prose, Code string
	// Live lists what acts: links, images, mentions, references, and HTML that reports do not
	// have of their own. A fold that is left open, or closed twice, is listed too.
	Live []string
}

var (
	flavour    = goldmark.New(goldmark.WithExtensions(extension.GFM), goldmark.WithRendererOptions(goldmarkhtml.WithUnsafe()))
	harmless   = regexp.MustCompile(`^(p|h\d|ul|ol|li|pre|code|table|thead|tbody|tr|th|td|strong|em|details|summary|sub)$`)
	references = regexp.MustCompile(`(?i)@\w+|#\d+|\bGH-\d+`)
)

// Render parses GitHub's flavour of Markdown, and then looks for mentions as GitHub does.
func Render(markdown string) (page Page) {
	var out, prose, code strings.Builder
	_ = flavour.Convert([]byte(markdown), &out) // a Builder takes every write
	open := map[string]int{}
	for tokens := html.NewTokenizer(strings.NewReader(out.String())); tokens.Next() != html.ErrorToken; {
		switch token := tokens.Token(); {
		case token.Type == html.TextToken && open["code"] > 0:
			code.WriteString(token.Data)
		case token.Type == html.TextToken:
			prose.WriteString(token.Data)
		case token.Type == html.EndTagToken:
			open[token.Data]--
			if open[token.Data] < 0 {
				page.Live = append(page.Live, token.String())
			}
		case token.Type == html.CommentToken && strings.HasPrefix(token.Data, " progressive-helm "):
		default:
			open[token.Data]++
			if !harmless.MatchString(token.Data) {
				page.Live = append(page.Live, token.String())
			}
		}
	}
	if open["details"] > 0 {
		page.Live = append(page.Live, "<details>")
	}
	page.Prose, page.Code = prose.String(), code.String()
	page.Live = append(page.Live, references.FindAllString(page.Prose, -1)...)
	return page
}

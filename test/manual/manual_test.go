package manual

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

const root = "../.."

var (
	codeBlock   = regexp.MustCompile("(?s)```.*?```")
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// anchors returns the names by which GitHub links to a page's headings.
func anchors(page string) (names []string) {
	for _, h := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-"))
	}
	return names
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := Pages(t, root)
	for name, text := range pages {
		for _, link := range localLink.FindAllStringSubmatch(codeBlock.ReplaceAllString(text, ""), -1) {
			target, anchor := name, link[2]
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			_, err := os.Stat(filepath.Join(root, target))
			assert.NoError(t, err, name)
			if anchor != "" {
				assert.Contains(t, anchors(pages[target]), anchor, "%s links to %s", name, target)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	pages := Pages(t, root)
	for name := range pages {
		assert.True(t, name == "README.md" || strings.Contains(pages["README.md"], "]("+name+")"), name)
	}
}

func TestTheReferenceNamesEveryFieldOfTheReport(t *testing.T) {
	page := Pages(t, root)["docs/reference/report.md"]
	seen := map[reflect.Type]bool{}
	var check func(reflect.Type)
	check = func(kind reflect.Type) {
		switch {
		case kind.Kind() == reflect.Pointer || kind.Kind() == reflect.Slice:
			check(kind.Elem())
		case kind.Kind() == reflect.Struct && !seen[kind]:
			seen[kind] = true
			for field := range kind.Fields() {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
					assert.True(t, strings.Contains(page, "`"+name+"`"), "%s of %s", name, kind)
				}
				check(field.Type)
			}
		}
	}
	check(reflect.TypeFor[report.Report]())
}

package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/lists"
)

const (
	// longestLine is how much of any one message, name or note a page shows.
	longestLine = 2000
	// shortestExcerpt is the least to which a log or diff is cut to make room for the rest.
	shortestExcerpt = 1000

	cut      = "(cut)"
	pageFull = "*There is no room for the rest, which the job's log and the JSON report have.*\n\n"
	foldEnd  = "</details>\n\n"
)

// page is Markdown that stays within a size. It takes whole blocks and rows until one
// does not fit, so that no fence or fold is ever left open.
type page struct {
	text strings.Builder
	// limit bounds the whole, and excerpt each log or diff, in bytes.
	limit, excerpt int
	full           bool
}

// fit draws a page of at most limit bytes. Logs and diffs give way first, and then its end.
func fit(limit int, draw func(*page)) string {
	for excerpt := limit; ; excerpt /= 2 {
		p := &page{limit: limit - len("\n"+foldEnd+pageFull), excerpt: max(excerpt, shortestExcerpt)}
		draw(p)
		if p.full && excerpt > shortestExcerpt {
			continue
		}
		if p.full && p.text.Len() > 0 {
			p.text.WriteString(pageFull)
		}
		return strings.TrimSuffix(p.text.String(), "\n")
	}
}

func (p *page) write(text string) {
	if p.full = p.full || p.text.Len()+len(text) > p.limit; !p.full {
		p.text.WriteString(text)
	}
}

func (p *page) block(format string, args ...any) { p.write(fmt.Sprintf(format, args...) + "\n\n") }

// enclose writes the start of something, and if that fits, its body and always its end.
func (p *page) enclose(start, end string, body func()) {
	p.write(start)
	if !p.full {
		body()
		p.text.WriteString(end)
	}
}

// fold hides the body until it is clicked on. The title must be our own text, and folds do not nest.
func (p *page) fold(title string, body func()) {
	p.enclose("<details><summary>"+title+"</summary>\n\n", foldEnd, body)
}

func (p *page) list(title string, items []string) {
	if len(items) == 0 {
		return
	}
	p.enclose("### "+Prose(title)+"\n\n", "\n", func() {
		for _, item := range items {
			p.write("- " + sentence(item) + "\n")
		}
	})
}

// table leaves out the last column, which is for notes, if no row has one.
func (p *page) table(header []string, rows [][]string) {
	if len(rows) == 0 {
		return
	}
	width := len(header)
	if !slices.ContainsFunc(rows, func(row []string) bool { return row[width-1] != "" }) {
		width--
	}
	line := func(cells []string) string {
		return "| " + strings.Join(lists.Map(cells[:width], cell), " | ") + " |\n"
	}
	p.enclose(line(header)+strings.Repeat("|---", width)+"|\n", "\n", func() {
		for _, row := range rows {
			p.write(line(row))
		}
	})
}

// code shows a text as it is, or its start.
func (p *page) code(language, text string) {
	if len(text) > p.excerpt {
		text = Head(text, p.excerpt) + "\n" + cut
	}
	p.fenced(language, text)
}

// log shows the end of a log, with all but its last lines folded away.
func (p *page) log(text string) {
	const shown = 25 // as many as a crashed container's log has
	if len(text) > p.excerpt {
		text = cut + "\n" + strings.ToValidUTF8(text[len(text)-p.excerpt:], "")
	}
	lines := inertLines(text)
	if earlier := len(lines) - shown; earlier > 0 {
		p.fold("Earlier in the log", func() { p.fenced("text", strings.Join(lines[:earlier], "\n")) })
		lines = lines[earlier:]
	}
	p.fenced("text", strings.Join(lines, "\n"))
}

// fenced fences the text with more backticks than it contains in a row.
func (p *page) fenced(language, text string) {
	if text == "" {
		return
	}
	body, fence := indent("", text), "```"
	for strings.Contains(body, fence) {
		fence += fence
	}
	p.block("%s%s\n%s%s", fence, language, body, fence)
}

// Head returns at most limit bytes from the start of a text, and no part of a character.
func Head(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

var (
	markup = regexp.MustCompile("[\\\\`*_~|\\[\\]<>&#$]|^[-+]")
	// GitHub finds mentions, references and links after it has parsed Markdown, so escaping
	// does not stop them: a zero-width space does.
	linkStart = regexp.MustCompile(`(?i)(@|\\#|\bGH-)|(:)(//)|(www)(\.)`)
)

// Prose makes text read as itself.
func Prose(text string) string {
	if len(text) > longestLine {
		text = Head(text, longestLine) + " " + cut
	}
	return escape(strings.TrimSpace(inertLine(text)))
}

func escape(line string) string {
	return linkStart.ReplaceAllString(markup.ReplaceAllString(line, `\$0`), "$1$2$4&#8203;$3$5")
}

// sentence is Prose that shows what is between backticks as code, in which nothing is live either.
func sentence(text string) string {
	line := strings.TrimSpace(inertLine(text))
	parts := strings.Split(line, "`")
	if len(parts)%2 == 0 || len(text) > longestLine || strings.Contains(line, "``") {
		return Prose(text)
	}
	for i := 0; i < len(parts); i += 2 {
		parts[i] = escape(parts[i])
	}
	return strings.Join(parts, "`")
}

// cell is sentence for a table, where a bar ends the cell even within code.
func cell(text string) string {
	if strings.Contains(text, "|") {
		return Prose(text)
	}
	return sentence(text)
}

package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/internal/report"
)

// output is where progress and the report go.
type output struct {
	stdout, stderr io.Writer

	format, color         string
	json, markdown, junit string
	quiet                 bool
	// streaming is set if stdout gets a report for each change.
	streaming bool
}

// addFlags adds the first of a set's flags.
func (o *output) addFlags(flags *pflag.FlagSet) {
	flags.VarP(oneOf(&o.format, "text", "json", "yaml", "mermaid", "table"), "output", "o",
		"form of the report on stdout; mermaid is the graph of the layers; with all but text, progress goes to stderr")
	color := oneOf(&o.color, "auto", "always", "never")
	flags.Var(color, "color", "whether to use colour")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "show no progress, but only the warnings and the result")
	flags.StringVar(&o.json, "report", "", "also write the report to this `file` as JSON")
	flags.StringVar(&o.markdown, "markdown", "", "also write the report to this `file` as Markdown")
	flags.StringVar(&o.junit, "junit", "", "also write the report to this `file` as JUnit XML")
	flags.VisitAll(allowVariable)
	flags.AddFlag(&pflag.Flag{Name: "colour", Value: color, Hidden: true})
}

// check finds a report file that cannot be written before anything is changed.
func (o *output) check() error {
	for _, path := range []string{o.json, o.markdown, o.junit} {
		if path == "" {
			continue
		}
		if err := writeFile(path, ""); err != nil {
			return report.CauseOf(err, report.InvalidInput).Try("name a file that can be written")
		}
	}
	return nil
}

// WriteMarkdown writes the report to a file as --markdown does.
func WriteMarkdown(path string, r report.Report) error { return writeFile(path, markdownFor(path, r)) }

// isStepSummary reports whether the file is GitHub's, which other commands share.
func isStepSummary(path string) bool { return path == os.Getenv("GITHUB_STEP_SUMMARY") }

func markdownFor(path string, r report.Report) string {
	if !isStepSummary(path) {
		return report.Markdown(r)
	}
	room := 1 << 20 // GitHub drops a larger summary whole
	if file, err := os.Stat(path); err == nil {
		room -= int(file.Size())
	}
	return report.MarkdownWithin(r, room)
}

// writeFile appends to GitHub's step summary, and replaces any other file.
func writeFile(path, content string) error {
	mode := os.O_TRUNC
	if isStepSummary(path) {
		mode = os.O_APPEND
	}
	err := os.MkdirAll(filepath.Dir(path), 0o755)
	var file *os.File
	if err == nil {
		file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|mode, 0o644)
	}
	if err == nil {
		_, err = file.WriteString(content)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Errorf("cannot write the report: %w", err)
	}
	return nil
}

func (o *output) forScripts() bool { return o.format != "text" && o.format != "table" }

// people returns the stream for what people read.
func (o *output) people() io.Writer {
	if o.forScripts() {
		return o.stderr
	}
	return o.stdout
}

func (o *output) style(w io.Writer) report.Style {
	var style report.Style
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd())) {
		width, _, _ := term.GetSize(int(file.Fd()))
		style = report.Style{Width: cmp.Or(width, 80), Color: os.Getenv("NO_COLOR") == ""}
	}
	if o.color != "auto" {
		style.Color = o.color == "always"
	}
	return style
}

func (o *output) progress() *report.Progress {
	if o.quiet {
		return report.NewProgress(io.Discard, report.Style{})
	}
	return report.NewProgress(o.people(), o.style(o.people()))
}

// print puts the report on stdout, if a script has asked for it there.
func (o *output) print(r report.Report) error {
	if !o.forScripts() {
		return nil
	}
	if o.format == "mermaid" {
		_, err := io.WriteString(o.stdout, report.Mermaid(r))
		return err
	}
	encode := report.JSON
	if o.streaming {
		encode = report.JSONLine
	}
	text, err := encode(r)
	if o.format == "yaml" && err == nil {
		var data []byte
		data, err = yaml.JSONToYAML([]byte(text))
		text = string(data)
		if o.streaming {
			text = "---\n" + text
		}
	}
	if err == nil {
		_, err = io.WriteString(o.stdout, text)
	}
	return err
}

// show writes the report in every form that was asked for. Trouble with that
// does not change the exit code, which is about the release.
func (o *output) show(r report.Report) {
	people := o.people()
	if r.Outcome == report.Refused {
		people = o.stderr
	}
	fmt.Fprint(people, "\n"+report.Text(r, o.style(people)))

	json, errJSON := report.JSON(r)
	junit, errJUnit := report.JUnit(r)
	errs := []error{errJSON, errJUnit, o.print(r)}
	for _, file := range [][2]string{{o.json, json}, {o.markdown, markdownFor(o.markdown, r)}, {o.junit, junit}} {
		if path, content := file[0], file[1]; path != "" {
			errs = append(errs, writeFile(path, content))
		}
	}
	if err := errors.Join(errs...); err != nil {
		fmt.Fprintln(o.stderr, err)
	}
}

package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

const (
	// variable is a reference to one, by the kubelet or by a shell.
	variable = `\$\(\w+\)|\$\{\w+\}|\$\w+`
	// blank is anything that a script fills in as it runs.
	blank = `(?:\$\(\([^()]*\)\)|` + variable + `|\{[\w.,]*\}|%[ds])`
)

var (
	variables  = regexp.MustCompile(variable)
	blanks     = regexp.MustCompile(blank)
	hostLike   = regexp.MustCompile(`(?:` + blank + `|\w)(?:` + blank + `|[\w.-])*`)
	firstLabel = regexp.MustCompile(`^((?:` + blank + `|[\w-])+)\.(.*)$`)
	ordinal    = regexp.MustCompile(`^(?:\d+|` + blank + `)$`)

	// What stands before and after a variable.
	nameEnds   = regexp.MustCompile(`[\w)}][.-]$|\w$`)
	nameGoesOn = regexp.MustCompile(`^(?:\.?\w|-)`)
	fullStop   = regexp.MustCompile(`^\.(?:[^\w$]|$)`)

	kubectlImage = regexp.MustCompile(`(?:^|/)kubectl(?:[:@][^/]*)?$`)
)

// configuration has the entries of ConfigMaps and Secrets.
type configuration map[manifest.Key]map[string]string

func configurationOf(objects []*unstructured.Unstructured, hooks []manifest.Hook) configuration {
	objects = slices.Concat(objects, lists.Map(hooks, func(h manifest.Hook) *unstructured.Unstructured { return h.Unstructured }))
	config := configuration{}
	for _, o := range objects {
		if key := manifest.KeyOf(o); key.IsConfig() {
			config[key] = manifest.Data(o)
		}
	}
	return config
}

// words returns, sorted, whatever may be a name in a pod's commands, in its environment, and
// in the given ones of its mounts.
func (config configuration) words(pod corev1.PodSpec, namespace string, mounts []manifest.ConfigRef) []string {
	words := wordsIn(config.text(pod, namespace, mounts))
	slices.Sort(words)
	return slices.Compact(words)
}

// text returns all of those, with the variables filled in.
func (config configuration) text(pod corev1.PodSpec, namespace string, mounts []manifest.ConfigRef) string {
	var files, texts []string
	for _, ref := range mounts {
		for name, text := range config[ref.Object] {
			if ref.Covers(name) {
				files = append(files, text)
			}
		}
	}
	for _, c := range manifest.Containers(pod) {
		s := scope{env: config.environment(c, namespace), parts: map[string]bool{}, room: mostExpanded}
		texts = append(texts, s.expand(commandLine(c)))
		texts = append(texts, lists.Map(files, s.expand)...)
		values := map[string]string{}
		for name, value := range s.env {
			values[name] = s.expand(value)
		}
		// BASE=web does not name the Service web if it is there for $BASE-api.
		maps.DeleteFunc(values, func(name, _ string) bool { return s.parts[name] })
		texts = slices.AppendSeq(texts, maps.Values(values))
	}
	return strings.Join(texts, "\n")
}

// commandLine takes an image called kubectl to have that for its entry point.
func commandLine(c corev1.Container) string {
	command := c.Command
	if len(command) == 0 && kubectlImage.MatchString(c.Image) {
		command = []string{"kubectl"}
	}
	return strings.Join(slices.Concat(command, c.Args), " ")
}

// environment returns those of a container's variables that can be known before it starts.
func (config configuration) environment(c corev1.Container, namespace string) map[string]string {
	env := map[string]string{}
	for _, source := range c.EnvFrom {
		for _, ref := range manifest.VariableRefs(namespace, corev1.Container{EnvFrom: []corev1.EnvFromSource{source}}) {
			for name, value := range config[ref.Object] {
				env[source.Prefix+name] = value
			}
		}
	}
	for _, v := range c.Env {
		switch from := v.ValueFrom; {
		case from == nil:
			env[v.Name] = v.Value
		case from.FieldRef != nil && from.FieldRef.FieldPath == "metadata.namespace":
			env[v.Name] = namespace
		}
		for _, ref := range manifest.VariableRefs(namespace, corev1.Container{Env: []corev1.EnvVar{v}}) {
			if value, known := config[ref.Object][ref.Entry]; known {
				env[v.Name] = value
			}
		}
	}
	return env
}

// scope fills in one container's variables.
type scope struct {
	env map[string]string
	// parts lists those that have been used as a part of a longer name.
	parts map[string]bool
	// room is how many more bytes may be filled in.
	room int
}

// expand goes twice over the text, as a variable is often made of others.
func (s *scope) expand(text string) string { return s.expandOnce(s.expandOnce(text)) }

func (s *scope) expandOnce(text string) string {
	var filled strings.Builder
	done := 0
	for _, at := range variables.FindAllStringIndex(text, -1) {
		before, reference, after := text[max(at[0]-2, 0):at[0]], text[at[0]:at[1]], text[at[1]:]
		name := bare(reference)
		value, known := s.env[name]
		if !known || len(value) > min(longestExpanded, s.room) || strings.Contains(value, reference) {
			continue
		}
		s.room -= len(value)
		s.parts[name] = s.parts[name] || nameEnds.MatchString(before) || nameGoesOn.MatchString(after)
		if fullStop.MatchString(after) {
			value += " "
		}
		filled.WriteString(text[done:at[0]] + value)
		done = at[1]
	}
	return filled.String() + text[done:]
}

// These keep a text from growing without bound. A value that is not filled in is read on its own.
const (
	longestExpanded = 256
	mostExpanded    = 256 << 10
)

func bare(reference string) string { return strings.Trim(reference, "$(){}%") }

// wordsIn splits a text. A blank that a dot or a dash joins to a word stays in it, so that
// db-$i.db is not taken for db.
func wordsIn(text string) []string {
	joins := func(at int) bool { return at >= 0 && at < len(text) && (text[at] == '.' || text[at] == '-') }
	var parted strings.Builder
	done := 0
	for _, at := range blanks.FindAllStringIndex(text, -1) {
		if from, to := at[0], at[1]; !joins(from-1) && !joins(to) {
			parted.WriteString(text[done:from] + " " + bare(text[from:to]) + " ")
			done = to
		}
	}
	return hostLike.FindAllString(parted.String()+text[done:], -1)
}

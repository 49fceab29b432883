package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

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
)

// configuration holds the entries of ConfigMaps and Secrets.
type configuration map[manifest.Key]map[string]string

func configurationOf(objects []*unstructured.Unstructured, hooks []manifest.Hook) configuration {
	objects = slices.Clone(objects)
	for _, hook := range hooks {
		objects = append(objects, hook.Unstructured)
	}
	config := configuration{}
	for _, o := range objects {
		if key := manifest.KeyOf(o); key.Is(manifest.ConfigMap, manifest.Secret) {
			config[key] = manifest.Data(o)
		}
	}
	return config
}

// words returns, sorted, whatever may be a name in a pod's commands, in its environment, and
// in the given ones of its mounts.
func (config configuration) words(pod corev1.PodSpec, namespace string, mounts []manifest.ConfigRef) []string {
	var files, words []string
	for _, ref := range mounts {
		for name, text := range config[ref.Object] {
			if ref.Covers(name) {
				files = append(files, text)
			}
		}
	}
	for _, c := range manifest.Containers(pod) {
		env := config.environment(c, namespace)
		used := map[string]bool{}
		texts := slices.Concat(c.Command, c.Args, files)
		for i, text := range texts {
			texts[i] = expand(text, env, used)
		}
		values := map[string]string{}
		for name, value := range env {
			values[name] = expand(value, env, used)
		}
		// A variable that is used means what it does there: it may be only a part of a name.
		maps.DeleteFunc(values, func(name, _ string) bool { return used[name] })
		words = append(words, wordsIn(strings.Join(slices.AppendSeq(texts, maps.Values(values)), "\n"))...)
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// environment returns those of a container's variables that can be known before it starts.
func (config configuration) environment(c corev1.Container, namespace string) map[string]string {
	env := map[string]string{}
	for _, source := range c.EnvFrom {
		for _, ref := range manifest.VariableRefs(corev1.Container{EnvFrom: []corev1.EnvFromSource{source}}, namespace) {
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
		for _, ref := range manifest.VariableRefs(corev1.Container{Env: []corev1.EnvVar{v}}, namespace) {
			if value, known := config[ref.Object][ref.Entry]; known {
				env[v.Name] = value
			}
		}
	}
	return env
}

// expand fills in the variables that are known, and notes them as used. It goes twice over the
// text, as a variable is often made of others.
func expand(text string, env map[string]string, used map[string]bool) string {
	for range 2 {
		text = variables.ReplaceAllStringFunc(text, func(reference string) string {
			name := bare(reference)
			value, known := env[name]
			if !known || len(value) > longestExpanded || strings.Contains(value, reference) {
				return reference
			}
			used[name] = true
			return value
		})
	}
	return text
}

// longestExpanded keeps a text from growing without bound. A longer value is read on its own.
const longestExpanded = 256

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

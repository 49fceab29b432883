package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

var hostLike = regexp.MustCompile(`[A-Za-z0-9_][A-Za-z0-9_.-]*`)

// Hostnames returns the usual names of a Service, as seen from a namespace.
func Hostnames(service *corev1.Service, from string) []string {
	qualified := service.Name + "." + service.Namespace
	names := []string{qualified, qualified + ".svc", qualified + ".svc.cluster.local"}
	if from == service.Namespace {
		names = append([]string{service.Name}, names...)
	}
	return names
}

// HostVariable returns the variable that the kubelet gives a Service's address in.
func HostVariable(service *corev1.Service) string {
	return strings.ToUpper(strings.ReplaceAll(service.Name, "-", "_")) + "_SERVICE_HOST"
}

// ServiceKey returns a Service's identity.
func ServiceKey(service *corev1.Service) manifest.Key {
	return manifest.NewKey(manifest.Service, service.Namespace, service.Name)
}

// aim works out which workloads the test reaches, from the Services that its
// command, environment and mounted configuration name.
func (t *Test) aim(hooks []manifest.Hook, around surroundings, workloads []*Workload) error {
	pod, err := t.PodSpec()
	if err != nil {
		return fmt.Errorf("test %s in %s: %w", t.Key(), t.Source, err)
	}
	words := hostLike.FindAllString(strings.Join(t.texts(*pod, hooks, around), "\n"), -1)
	slices.Sort(words)
	words = slices.Compact(words)

	t.AsksDNS = slices.Contains(words, "nslookup") || slices.Contains(words, "dig")
	t.Hosts = map[manifest.Key][]string{}
	for _, service := range around.services {
		for _, word := range words {
			if calls(word, service, t.GetNamespace()) {
				t.Hosts[ServiceKey(service)] = append(t.Hosts[ServiceKey(service)], word)
			}
		}
	}
	for _, w := range workloads {
		named := slices.ContainsFunc(w.Services, func(s *corev1.Service) bool { return t.Hosts[ServiceKey(s)] != nil })
		if named {
			t.Calls = append(t.Calls, w.Key())
		}
		// One that gets ready only after the hooks is not steered, and has no pod to test till then.
		if !w.Steered() && w.Policy.Wait != readiness.AfterHooks || len(w.Services) == 0 {
			continue
		}
		if named && w.Steered() {
			t.Addresses = append(t.Addresses, w.Key())
		}
		// A test that names no Service may have any of them built into its image.
		if named || len(t.Hosts) == 0 {
			t.Needs = append(t.Needs, w.Key())
		}
		if word := t.unsteerable(words, w); word != "" && t.When == Early {
			t.When, t.pinned, t.Why = Final, true, fmt.Sprintf("it calls %s, which cannot be steered to a new pod", word)
		}
	}
	return nil
}

// calls reports whether the word is a name of the Service that can be steered.
func calls(word string, service *corev1.Service, from string) bool {
	if word == HostVariable(service) {
		return from == service.Namespace
	}
	word = strings.ToLower(word)
	inAnyDomain := strings.HasPrefix(word, service.Name+"."+service.Namespace+".svc.") && !strings.HasSuffix(word, ".")
	return inAnyDomain || slices.Contains(Hostnames(service, from), word)
}

// unsteerable returns a word by which the test would reach old pods whatever we
// do: one pod's own name, a name that bypasses the hosts file, or an address.
func (t *Test) unsteerable(words []string, w *Workload) string {
	for _, service := range w.Services {
		for _, word := range words {
			pod, rest, _ := strings.Cut(word, ".")
			rooted, isRooted := strings.CutSuffix(word, ".")
			switch {
			case strings.HasPrefix(pod, w.GetName()+"-") && calls(rest, service, t.GetNamespace()),
				isRooted && strings.Contains(rooted, ".svc.") && calls(rooted, service, t.GetNamespace()),
				word == service.Spec.ClusterIP && word != corev1.ClusterIPNone:
				return word
			}
		}
	}
	return ""
}

// texts collects everything that the test's containers are given to read.
func (t *Test) texts(pod corev1.PodSpec, hooks []manifest.Hook, around surroundings) []string {
	var texts []string
	for _, c := range manifest.Containers(pod) {
		texts = slices.Concat(texts, c.Command, c.Args)
		for _, variable := range c.Env {
			texts = append(texts, variable.Value)
		}
	}
	objects := slices.Clone(around.objects)
	for _, hook := range hooks {
		objects = append(objects, hook.Unstructured)
	}
	for _, ref := range manifest.ConfigRefs(pod, t.GetNamespace()) {
		for _, o := range objects {
			if manifest.KeyOf(o) != ref.Object {
				continue
			}
			if data := manifest.Data(o); ref.Entry == "" {
				texts = slices.AppendSeq(texts, maps.Values(data))
			} else {
				texts = append(texts, data[ref.Entry])
			}
		}
	}
	return texts
}

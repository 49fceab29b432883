package plan

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
)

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
func (t *Test) aim(around relatedObjects, workloads []*Workload) error {
	pod, err := t.PodSpec()
	if err != nil {
		return fmt.Errorf("test %s in %s: %w", t.Key(), t.Source, err)
	}
	namespace, config := t.GetNamespace(), around.config
	mounts := manifest.MountRefs(*pod, namespace)
	words := config.words(*pod, namespace, mounts)
	t.Hosts = map[manifest.Key][]string{}
	for _, service := range around.services {
		hosts := t.hostsAmong(words, service)
		if hosts == nil {
			continue
		}
		t.Hosts[ServiceKey(service)] = hosts
		// A workload's own files name its Services for its own ends, and a test may only check them.
		if t.hostsAmong(config.words(*pod, namespace, notMountedBehind(service, mounts, workloads)), service) != nil {
			t.Names = append(t.Names, ServiceKey(service))
		}
	}
	t.Sidesteps = slices.ContainsFunc(words, func(word string) bool { return word == "kubectl" || word == "nslookup" || word == "dig" })
	asksAPI := t.Sidesteps && asksAboutPods.MatchString(config.text(*pod, namespace, mounts))
	_, chosen := t.Annotation(manifest.TestAnnotation)
	// A test that names no Service and no pod may have any of the Services built into its image.
	blind := len(t.Names) == 0 && !slices.ContainsFunc(workloads, func(w *Workload) bool { return t.unsteerable(words, w) != "" })

	for _, w := range workloads {
		named := slices.ContainsFunc(w.Services, func(s *corev1.Service) bool { return slices.Contains(t.Names, ServiceKey(s)) })
		mentioned := slices.ContainsFunc(w.Services, func(s *corev1.Service) bool { return t.Hosts[ServiceKey(s)] != nil })
		word, inspected := t.unsteerable(words, w), asksAPI && !chosen && w.knownBy(words)
		called := mentioned || word != "" || inspected
		if w.Reconfigured {
			if called || blind && len(w.Services) > 0 {
				t.aimAtReconfigured(w, named, word == "" && !inspected)
			}
			continue
		}
		if called {
			t.Calls = append(t.Calls, w.Key())
		}
		// One that gets ready only after the hooks is not steered, and has no pod to test till then.
		if !w.Steered() && w.Policy.Wait != readiness.AfterHooks {
			continue
		}
		if named && w.Steered() {
			t.Addresses = append(t.Addresses, w.Key())
		}
		if called || blind && len(w.Services) > 0 {
			t.Needs = append(t.Needs, w.Key())
		}
		if word != "" {
			t.pin("its command, variables or files name %s, and that name cannot be pointed at a new pod", word)
		} else if inspected {
			t.pin("it runs kubectl, which would find %s half rolled out", w.Key())
		}
	}
	return nil
}

// pin keeps an early test for the end.
func (t *Test) pin(format string, args ...any) {
	if t.When == Early {
		t.When, t.pinned, t.Why = Final, true, fmt.Sprintf(format, args...)
	}
}

// hostsAmong returns the words by which the test would call the Service.
func (t *Test) hostsAmong(words []string, service *corev1.Service) []string {
	return lists.Filter(words, func(word string) bool { return calls(word, service, t.GetNamespace()) })
}

// notMountedBehind leaves out the mounts that a workload behind the Service has too.
func notMountedBehind(service *corev1.Service, mounts []manifest.ConfigRef, workloads []*Workload) []manifest.ConfigRef {
	mounts = slices.Clone(mounts)
	for _, w := range workloads {
		if !slices.Contains(w.Services, service) {
			continue
		}
		for _, theirs := range manifest.MountRefs(w.Next.Spec.Template.Spec, w.GetNamespace()) {
			mounts = slices.DeleteFunc(mounts, func(ref manifest.ConfigRef) bool { return ref == theirs })
		}
	}
	return mounts
}

// asksAboutPods fits a kubectl command that is about pods or what makes them.
var asksAboutPods = regexp.MustCompile(`(?i)\bkubectl\b(?:\\\n|\$\([^()\n]*\)|[^\n;|&)])*[\s,]` +
	`(?:rollout|exec|logs|port-forward|all|po|pods?|deploy|deployments?|sts|statefulsets?|ds|daemonsets?|rs|replicasets?|ep|endpoints)(?:[^\w-]|$)`)

// knownBy reports whether the words include the workload's name, or a label's value by which
// its pods can be listed.
func (w *Workload) knownBy(words []string) bool {
	values := slices.Collect(maps.Values(w.Next.Spec.Template.Labels))
	return slices.ContainsFunc(words, func(word string) bool { return word == w.GetName() || w.hasPod(word) || slices.Contains(values, word) })
}

// hasPod reports whether the name is that of one of a StatefulSet's pods.
func (w *Workload) hasPod(name string) bool {
	number, ours := strings.CutPrefix(name, w.GetName()+"-")
	return ours && w.Key().Is(manifest.StatefulSet) && ordinal.MatchString(number)
}

// calls reports whether the word is a name of the Service that can be steered.
func calls(word string, service *corev1.Service, from string) bool {
	if word == HostVariable(service) {
		return from == service.Namespace
	}
	if len(word) < len(service.Name) || !strings.EqualFold(word[:len(service.Name)], service.Name) {
		return false
	}
	word = strings.ToLower(word)
	// The API refuses a host alias that is not a valid name.
	inAnyDomain := strings.HasPrefix(word, service.Name+"."+service.Namespace+".svc.") && len(validation.IsDNS1123Subdomain(word)) == 0
	return inAnyDomain || slices.Contains(Hostnames(service, from), word)
}

// callsPod reports whether the word is the host name of one of the workload's pods.
func (w *Workload) callsPod(word, from string) bool {
	if !strings.Contains(word, ".") {
		return false
	}
	parts := firstLabel.FindStringSubmatch(word)
	if parts == nil {
		return false
	}
	pod, rest := parts[1], parts[2]
	return slices.ContainsFunc(w.Services, func(service *corev1.Service) bool {
		if w.hasPod(pod) && (strings.HasPrefix(rest, "$") || strings.HasPrefix(rest, service.Name+".")) {
			return true
		}
		anyPod := service.Spec.ClusterIP == corev1.ClusterIPNone && blanks.MatchString(pod)
		return (anyPod || strings.HasPrefix(pod, w.GetName()+"-")) && calls(rest, service, from)
	})
}

// unsteerable returns a word by which the test would reach old pods whatever we do: one
// pod's own name, a name that bypasses the hosts file, an address, or a Service for some pods only.
func (t *Test) unsteerable(words []string, w *Workload) string {
	from := t.GetNamespace()
	for _, word := range words {
		rooted, isRooted := strings.CutSuffix(word, ".")
		bypasses := func(service *corev1.Service) bool {
			return isRooted && strings.Contains(rooted, ".svc.") && calls(rooted, service, from) ||
				word == service.Spec.ClusterIP && word != corev1.ClusterIPNone
		}
		if w.callsPod(word, from) || slices.ContainsFunc(w.Services, bypasses) ||
			slices.ContainsFunc(w.partial, func(service *corev1.Service) bool { return calls(word, service, from) }) {
			return word
		}
	}
	return ""
}

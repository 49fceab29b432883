//go:build e2e

package recovery

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

// apiWrite is a request by which the program has changed the cluster.
type apiWrite struct {
	method string
	// path is the part of the URL after the namespace, such as "deployments/web".
	path string
	body []byte
}

func (a apiWrite) String() string { return a.method + " " + a.path }

// requireGoldenWrites compares a scenario's writes with its file in testdata/writes.
// UPDATE_GOLDEN=1 rewrites the file.
func requireGoldenWrites(t *testing.T, scenario string, writes []apiWrite) {
	t.Helper()
	var lines []string
	for _, write := range writes {
		lines = append(lines, describeWrite(t, write))
	}
	got := strings.Join(withoutTiming(lines), "\n") + "\n"
	path := filepath.Join("testdata", "writes", strings.ReplaceAll(scenario, " ", "-")+".txt")
	if os.Getenv("UPDATE_GOLDEN") != "" {
		require.NoError(t, os.WriteFile(path, []byte(got), 0o644))
	}
	want, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, string(want), got, "the writes differ from %s; if that is intended, run the test with UPDATE_GOLDEN=1", path)
}

// The kinds of line that withoutTiming treats specially.
var (
	appliesConfigMap = regexp.MustCompile(`^(create|patch) configmaps/`).MatchString
	opensRoute       = regexp.MustCompile(`^create services/\S+-steered-|^patch pods/\S+ .*/target=\*$`).MatchString
	advancesHold     = regexp.MustCompile(`^patch deployments/\S+ maxSurge=\S+ maxUnavailable=\S+$`).MatchString
	tidiesUp         = regexp.MustCompile(`^patch (replicasets/\S+ minReadySeconds|deployments/\S+ progressDeadlineSeconds)=\d+$`).MatchString
	restoresSpec     = regexp.MustCompile(`^patch \S+ whole spec:`).MatchString
	patchesSet       = regexp.MustCompile(`^patch replicasets/`).MatchString
	removesBadPods   = regexp.MustCompile(`^patch replicasets/\S+ replicas=\d+$|^delete pods/db-\d+ `).MatchString
)

// withoutTiming removes from a run's lines the differences that timing alone can make.
//
// A write that races a controller to the same result is left out. In a rollback, these are the
// writes that remove the failed pods. Before a rollback, they are the patches that take a hold off a
// ReplicaSet. Then neighbours whose order is open are put in a fixed order: see goesFirst.
func withoutTiming(lines []string) []string {
	var fixed []string
	rollingBack := false
	for _, line := range lines {
		rollingBack = rollingBack || restoresSpec(line)
		if rollingBack && removesBadPods(line) || !rollingBack && patchesSet(line) {
			continue
		}
		at := len(fixed)
		for at > 0 && goesFirst(line, fixed[at-1]) {
			at--
		}
		fixed = slices.Insert(fixed, at, line)
	}
	return fixed
}

// goesFirst reports whether a write is listed before the write that came just before it.
func goesFirst(later, earlier string) bool {
	switch {
	case appliesConfigMap(later) && appliesConfigMap(earlier):
		// A layer's objects of one kind are written at once. The chart has several only of this kind.
		return later < earlier
	case advancesHold(later) && opensRoute(earlier):
		// One event, the start of the first new pod, allows both writes.
		return true
	case restoresSpec(later) && tidiesUp(earlier):
		// A Deployment is tidied once it is back, which may be before the next layer's rollback begins.
		return true
	}
	return false
}

func TestOnlyTimingIsRemovedFromWrites(t *testing.T) {
	harness.Parallel(t)
	const (
		config   = "patch configmaps/settings"
		added    = "create configmaps/only-v2"
		route    = "create services/web-steered-*"
		label    = "patch pods/web-* metadata.labels.progressive-helm.io/target=*"
		advance  = "patch deployments/web maxSurge=1 maxUnavailable=25%"
		lift     = "patch deployments/web maxSurge=1 maxUnavailable=1 minReadySeconds=null"
		tidySet  = "patch replicasets/web-* minReadySeconds=0"
		tidy     = "patch deployments/web progressDeadlineSeconds=600"
		shrink   = "patch replicasets/web-* replicas=0"
		badPod   = "delete pods/db-2 if-uid"
		webBack  = "patch deployments/web whole spec: template=v1"
		dataBack = "patch statefulsets/db whole spec: template=v1"
	)
	for name, tc := range map[string]struct{ lines, want []string }{
		"a batch is sorted":                  {[]string{config, added}, []string{added, config}},
		"a batch ends at another kind":       {[]string{config, lift, added}, []string{config, lift, added}},
		"an advance passes a route":          {[]string{route, label, advance}, []string{advance, route, label}},
		"a lift does not pass a route":       {[]string{route, label, lift}, []string{route, label, lift}},
		"a repeated write stays":             {[]string{advance, advance}, []string{advance, advance}},
		"an upgrade may tidy a ReplicaSet":   {[]string{lift, tidySet, tidy}, []string{lift, tidy}},
		"a rollback may remove failed pods":  {[]string{webBack, shrink, dataBack, badPod}, []string{webBack, dataBack}},
		"an upgrade may not delete a pod":    {[]string{badPod, lift}, []string{badPod, lift}},
		"a rollback may tidy between layers": {[]string{webBack, tidySet, tidy, dataBack}, []string{webBack, dataBack, tidySet, tidy}},
	} {
		require.Equal(t, tc.want, withoutTiming(tc.lines), name)
	}
}

// generatedName matches the names that Kubernetes makes up for the chaos chart's pods, ReplicaSets and routes.
var generatedName = regexp.MustCompile(`\b(settings-copy|web-preview|web-steered|check-steered|check|web)(-[bcdfghjklmnpqrstvwxz2-9]{5,10})+\b`)

// describeWrite returns a write's line: the verb, the object, and a summary of the request's body.
func describeWrite(t *testing.T, write apiWrite) string {
	var words []string
	switch write.method {
	case http.MethodPost:
		object := decodeObject(t, write.body)
		name := cmp.Or(object.GetName(), object.GetGenerateName()+"*")
		words = append([]string{"create", write.path + "/" + name}, describeObject(t, object)...)
	case http.MethodPut:
		words = append([]string{"update", write.path}, describeObject(t, decodeObject(t, write.body))...)
	case http.MethodPatch:
		words = append([]string{"patch", write.path}, describePatch(t, write.body)...)
	default:
		words = append([]string{strings.ToLower(write.method), write.path}, describeDeletion(t, write.body)...)
	}
	return generatedName.ReplaceAllString(strings.Join(words, " "), "$1-*")
}

// decodeObject reads JSON, or the protobuf that Helm's storage driver sends.
func decodeObject(t *testing.T, body []byte) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	if json.Valid(body) {
		require.NoError(t, json.Unmarshal(body, &object.Object))
		return object
	}
	typed, _, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	require.NoError(t, err)
	object.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	require.NoError(t, err)
	return object
}

func describeObject(t *testing.T, object *unstructured.Unstructured) []string {
	var words []string
	var secret corev1.Secret
	if _, isSecret := object.Object["type"]; isSecret {
		require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &secret))
	}
	switch secret.Type {
	case "helm.sh/release.v1":
		words = describeRecord(t, secret)
	case "progressive-helm.io/journal":
		words = describeJournal(t, secret)
	default:
		spec, _ := object.Object["spec"].(map[string]any)
		words = describeRolloutFields(spec)
	}
	for _, label := range slices.Sorted(maps.Keys(object.GetLabels())) {
		if name, isOurs := strings.CutPrefix(label, "progressive-helm.io/"); isOurs {
			words = append(words, "label="+name)
		}
	}
	for _, owner := range object.GetOwnerReferences() {
		words = append(words, "owner="+owner.Kind+"/"+owner.Name)
	}
	return words
}

// holdInManifest matches the fields by which a hold shows. The chaos chart sets neither.
var holdInManifest = regexp.MustCompile(`\b(minReadySeconds|partition)"?: ?(\d+)`)

// describeRecord summarises one of Helm's records of a revision.
func describeRecord(t *testing.T, secret corev1.Secret) []string {
	packed, err := base64.StdEncoding.DecodeString(string(secret.Data["release"]))
	require.NoError(t, err)
	var record struct {
		Info     struct{ Status, Description string }
		Manifest string
	}
	decodeGzippedJSON(t, packed, &record)
	var holds []string
	for _, match := range holdInManifest.FindAllStringSubmatch(record.Manifest, -1) {
		holds = append(holds, match[1]+":"+match[2])
	}
	summary, _, _ := strings.Cut(record.Info.Description, ":") // the rest is a message for people
	return []string{"status=" + record.Info.Status, fmt.Sprintf("description=%q", summary), fmt.Sprintf("holds=%v", holds)}
}

// describeJournal summarises a journal: its format, the objects in each of its lists, and its pause.
func describeJournal(t *testing.T, secret corev1.Secret) []string {
	type key struct{ Name string }
	var journal struct {
		Format                   int
		Created, Last, Untouched []key
		Workloads                []struct{ Key key }
		Misconfigured            []string
		Pause                    *struct{ Number int }
	}
	decodeGzippedJSON(t, secret.Data["journal.json.gz"], &journal)
	lists := map[string][]key{"created": journal.Created, "last": journal.Last, "untouched": journal.Untouched}
	for _, workload := range journal.Workloads {
		lists["workloads"] = append(lists["workloads"], workload.Key)
	}
	words := []string{fmt.Sprint("format=", journal.Format)}
	if journal.Pause != nil {
		words = append(words, fmt.Sprint("pause=", journal.Pause.Number))
	}
	if journal.Misconfigured != nil {
		words = append(words, fmt.Sprint("misconfigured=", len(journal.Misconfigured)))
	}
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		var names []string
		for _, object := range lists[list] {
			names = append(names, object.Name)
		}
		if names != nil {
			words = append(words, fmt.Sprintf("%s=%v", list, names))
		}
	}
	return words
}

func decodeGzippedJSON(t *testing.T, packed []byte, into any) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	require.NoError(t, err)
	require.NoError(t, json.NewDecoder(reader).Decode(into))
}

// describePatch lists the fields that a JSON patch or a merge patch sets.
func describePatch(t *testing.T, body []byte) []string {
	patch, spec := map[string]any{}, map[string]any{}
	var words []string
	var operations []struct {
		Path  string
		Value any
	}
	if bytes.HasPrefix(body, []byte("[")) {
		require.NoError(t, json.Unmarshal(body, &operations))
	} else {
		require.NoError(t, json.Unmarshal(body, &patch))
		spec, _ = patch["spec"].(map[string]any)
		delete(patch, "spec")
	}
	for _, operation := range operations {
		field, inSpec := strings.CutPrefix(operation.Path, "/spec/")
		switch {
		case operation.Path == "/spec":
			// Most of a whole spec is defaults, which differ between versions of Kubernetes.
			words = append(words, "whole spec:")
			spec = operation.Value.(map[string]any)
			maps.DeleteFunc(spec, func(name string, _ any) bool { return !slices.Contains(rolloutFields, name) })
		case inSpec:
			spec[field] = operation.Value
		default:
			patch[operation.Path] = operation.Value
		}
	}
	words = append(words, describeRolloutFields(spec)...)
	maps.DeleteFunc(spec, func(name string, _ any) bool { return slices.Contains(rolloutFields, name) })
	return slices.Concat(words, leaves("spec.", spec), leaves("", patch))
}

// rolloutFields are the fields of a workload's spec that steer its rollout.
var rolloutFields = []string{"template", "replicas", "strategy", "updateStrategy", "minReadySeconds", "progressDeadlineSeconds"}

func describeRolloutFields(spec map[string]any) []string {
	var words []string
	add := func(name string, path ...string) {
		if value, isSet, _ := unstructured.NestedFieldNoCopy(spec, path...); isSet {
			words = append(words, name+"="+formatValue(value))
		}
	}
	add("template", "template", "metadata", "labels", "version")
	add("replicas", "replicas")
	add("maxSurge", "strategy", "rollingUpdate", "maxSurge")
	add("maxUnavailable", "strategy", "rollingUpdate", "maxUnavailable")
	add("updateStrategy", "updateStrategy", "type")
	add("partition", "updateStrategy", "rollingUpdate", "partition")
	add("minReadySeconds", "minReadySeconds")
	add("progressDeadlineSeconds", "progressDeadlineSeconds")
	return words
}

// containsID matches a value with a UID or a release's tag, which differ from run to run.
var containsID = regexp.MustCompile(`\b[0-9a-f]{12}\b`).MatchString

// leaves lists the values of a tree as path=value, sorted by path.
func leaves(prefix string, tree map[string]any) []string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		if subtree, isTree := tree[name].(map[string]any); isTree {
			words = append(words, leaves(prefix+name+".", subtree)...)
		} else {
			words = append(words, prefix+name+"="+formatValue(tree[name]))
		}
	}
	return words
}

func formatValue(value any) string {
	text, _ := json.Marshal(value) // the value was decoded from JSON
	if containsID(string(text)) {
		return "*"
	}
	return strings.Trim(string(text), `"`)
}

// describeDeletion gives a deletion's propagation policy and preconditions.
func describeDeletion(t *testing.T, body []byte) []string {
	var options metav1.DeleteOptions
	require.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(decodeObject(t, body).Object, &options))
	var words []string
	if options.PropagationPolicy != nil {
		words = append(words, "propagation="+string(*options.PropagationPolicy))
	}
	if options.Preconditions != nil && options.Preconditions.UID != nil {
		words = append(words, "if-uid")
	}
	if options.Preconditions != nil && options.Preconditions.ResourceVersion != nil {
		words = append(words, "if-unchanged")
	}
	return words
}

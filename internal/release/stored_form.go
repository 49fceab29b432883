package release

// The cluster does not always keep a field where a chart has put it. A patch removes the field only
// if the previous form has it where the live object does.

import (
	"context"
	"encoding/base64"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// asStored returns copies of a resource's two forms, with their fields where the API server keeps them.
func asStored(previous, next *unstructured.Unstructured) (_, _ *unstructured.Unstructured) {
	previous, next = previous.DeepCopy(), next.DeepCopy()
	switch key := manifest.KeyOf(next); {
	case key.Is(manifest.Secret):
		foldSecrets(previous.Object, next.Object)
		spareOthersEntries(previous.Object, next.Object)
	case key.Is(manifest.ConfigMap):
		spareOthersEntries(previous.Object, next.Object)
	case key.Is(manifest.Claim):
		// Charts look up a claim's volume once it is bound, so the first revision lacks volumeName, which cannot be unset.
		unstructured.RemoveNestedField(previous.Object, "spec", "volumeName")
	case !key.Custom():
		// The server copies serviceAccountName to an older field, and would bring it back from there.
		was, is := podSpecOf(previous.Object), podSpecOf(next.Object)
		if name, _ := is["serviceAccountName"].(string); name == "" && was["serviceAccountName"] != nil {
			was["serviceAccount"] = was["serviceAccountName"]
		}
		// It also gives the default strategy settings that no other strategy may have.
		if key.IsWorkload() && onDelete(next) && !onDelete(previous) {
			manifest.Section(manifest.Section(previous.Object, "spec"), "updateStrategy")["rollingUpdate"] = fields{}
		}
	}
	return previous, next
}

func onDelete(workload *unstructured.Unstructured) bool {
	return asFields(manifest.SpecField(workload, "updateStrategy"))["type"] == string(manifest.OnDelete)
}

// podSpecOf returns the spec in an object's pod template, or nil.
func podSpecOf(o fields) fields {
	spec := asFields(o["spec"])
	if job := asFields(spec["jobTemplate"]); job != nil {
		return podSpecOf(job)
	}
	return asFields(asFields(spec["template"])["spec"])
}

func foldSecrets(previous, next fields) {
	was, is := asFields(previous["stringData"]), asFields(next["stringData"])
	for name, value := range is {
		// An entry that stays without a value may be someone else's to fill.
		if earlier, had := was[name]; value == nil && (earlier != nil || !had) {
			is[name] = ""
		}
	}
	foldStringData(previous)
	foldStringData(next)
}

// spareOthersEntries keeps other people's entries from going with the chart's last.
func spareOthersEntries(previous, next fields) {
	for _, section := range []string{"data", "binaryData"} {
		if len(asFields(previous[section])) > 0 && next[section] == nil {
			next[section] = fields{}
		}
	}
}

// foldStringData moves a Secret's stringData into its data. It leaves a malformed Secret for the server to refuse.
func foldStringData(secret fields) {
	plain, encoded := asFields(secret["stringData"]), fields{}
	if plain == nil || secret["data"] != nil && asFields(secret["data"]) == nil {
		return
	}
	for name, value := range plain {
		if text, valid := value.(string); valid {
			encoded[name] = base64.StdEncoding.EncodeToString([]byte(text))
		} else if value != nil {
			return
		}
	}
	delete(secret, "stringData")
	if len(encoded) > 0 {
		maps.Copy(manifest.Section(secret, "data"), encoded)
	}
}

// inVersionOf translates a previous form into the API version of the live object. Only the server can
// convert, so it is asked for the live object in the previous version too: what differs between the two
// is what the versions spell differently.
func (r *Release) inVersionOf(ctx context.Context, live, previous *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if previous == nil || previous.GetAPIVersion() == live.GetAPIVersion() {
		return previous, nil
	}
	old, err := r.cluster.GetLike(ctx, previous)
	if old == nil || err != nil {
		return previous, err // the version may be served no more
	}
	translation, err := mergePatch(content(old), content(live))
	if err != nil {
		return nil, err
	}
	return translation.applyTo(previous)
}

// content returns a copy of an object without what the server keeps for itself.
func content(o *unstructured.Unstructured) *unstructured.Unstructured {
	o = o.DeepCopy()
	delete(o.Object, "status")
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	return o
}

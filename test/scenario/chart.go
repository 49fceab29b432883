package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/progressive-helm/progressive-helm/test/fakecluster"
)

// Chart is a chart's files. Unless one of the files is Chart.yaml, the chart is shop 1.0.0.
type Chart []Part

// Part is one file of a chart.
type Part struct{ Path, Text string }

// Write puts the chart in a new folder, and returns the folder.
func (c Chart) Write(t testing.TB) string {
	folder := t.TempDir()
	for _, part := range append(Chart{{"Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"}}, c...) {
		path := filepath.Join(folder, part.Path)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(part.Text), 0o600))
	}
	return folder
}

// File writes a file for a flag, and returns the path.
func (s *Scene) File(text string) string {
	path := filepath.Join(s.t.TempDir(), "file.yaml")
	require.NoError(s.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// Object is the template of an object that has only a name.
func Object(apiVersion, kind, name string) Part {
	bare := Part{Path: fmt.Sprintf("templates/%s-%s.yaml", strings.ToLower(kind), name), Text: "{}"}
	return bare.With(`{apiVersion: %s, kind: %s, metadata: {name: %s}}`, apiVersion, kind, name)
}

// With returns the part after a merge patch, which is a format for YAML. It panics at bad YAML.
func (p Part) With(format string, args ...any) Part {
	before := must(yaml.YAMLToJSON([]byte(p.Text)))
	patch := must(yaml.YAMLToJSON(fmt.Appendf(nil, format, args...)))
	p.Text = string(must(yaml.JSONToYAML(must(jsonpatch.MergePatch(before, patch)))))
	return p
}

func must(data []byte, err error) []byte {
	if err != nil {
		panic(err)
	}
	return data
}

// Annotated adds an annotation. A key with no slash is one of progressive-helm.io.
func (p Part) Annotated(key, value string) Part {
	if !strings.Contains(key, "/") {
		key = "progressive-helm.io/" + key
	}
	return p.With(`metadata: {annotations: {%q: %q}}`, key, value)
}

// InLayer puts the object in a group, which waits for some other groups.
func (p Part) InLayer(group string, after ...string) Part {
	p = p.Annotated("helm.sh/resource-group", group)
	if len(after) > 0 {
		p = p.Annotated("depends-on", strings.Join(after, ","))
	}
	return p
}

// Replicas sets a workload's size.
func (p Part) Replicas(n int) Part { return p.With(`spec: {replicas: %d}`, n) }

// In moves the file to another folder of the chart, such as "crds".
func (p Part) In(folder string) Part {
	p.Path = filepath.Join(folder, filepath.Base(p.Path))
	return p
}

// Workload is a Deployment, StatefulSet or DaemonSet with four pods. See fakecluster.Behaviour for the image.
func Workload(kind, name, image string) Part {
	workload := Object("apps/v1", kind, name).With(`spec: {selector: {matchLabels: {app: %s}}, template: {metadata: {labels: {app: %[1]s}},
  spec: {containers: [{name: app, image: %s, readinessProbe: {tcpSocket: {port: 8080}}}]}}}`, name, image)
	if kind == "DaemonSet" {
		return workload
	}
	return workload.Replicas(fakecluster.Nodes)
}

// Deployment is a Workload of that kind.
func Deployment(name, image string) Part { return Workload("Deployment", name, image) }

// StatefulSet is a Workload of that kind.
func StatefulSet(name, image string) Part { return Workload("StatefulSet", name, image) }

// Service leads to the pods of the workload of the same name.
func Service(name string) Part {
	return Object("v1", "Service", name).With(`spec: {selector: {app: %s}, ports: [{port: 80, targetPort: 8080}]}`, name)
}

// ConfigMap has one entry, named value.
func ConfigMap(name, value string) Part {
	return Object("v1", "ConfigMap", name).With(`data: {value: %q}`, value)
}

// Secret has one entry, named value.
func Secret(name, value string) Part {
	return Object("v1", "Secret", name).With(`stringData: {value: %q}`, value)
}

// Reading gives the pods of a workload, a Job or a test the variables of a ConfigMap or Secret. See fakecluster.ConfigEntry.
func (p Part) Reading(kind, name string) Part {
	source := fmt.Sprintf("envFrom: [{%s: {name: %s}}]", map[string]string{"ConfigMap": "configMapRef", "Secret": "secretRef"}[kind], name)
	p.Text = withContainerField(p.Text, source)
	return p
}

// Mounting is Reading for a workload that has a ConfigMap as a volume.
func (p Part) Mounting(name string) Part {
	p.Text = withContainerField(p.Text, "volumeMounts: [{name: config, mountPath: /config}]")
	return p.With(`spec: {template: {spec: {volumes: [{name: config, configMap: {name: %s}}]}}}`, name)
}

// withContainerField adds a field to the first container of a part's text, which a merge patch cannot.
func withContainerField(text, field string) string {
	return regexp.MustCompile(`containers:\n( *)- `).ReplaceAllString(text, "${0}"+field+"\n${1}  ")
}

// Claim is a PersistentVolumeClaim.
func Claim(name, size string) Part {
	return Object("v1", "PersistentVolumeClaim", name).With(`spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s}}}`, size)
}

// Job runs one pod.
func Job(name, image string) Part {
	return Object("batch/v1", "Job", name).With(`spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: %s}]}}}`, image)
}

// Hook is a Job that runs at some of Helm's events.
func Hook(name, events, image string) Part { return Job(name, image).Annotated("helm.sh/hook", events) }

// Test is a `helm test` pod that calls a Service. Its image has the test's name.
func Test(name, service string) Part {
	return Object("v1", "Pod", name).Annotated("helm.sh/hook", "test").
		With(`spec: {restartPolicy: Never, containers: [{name: test, image: %s, env: [{name: %s, value: %s}]}]}`, name, fakecluster.CallsVariable, service)
}

// App is the usual chart: Deployment web with its Service, the test smoke, and any more parts.
func App(image string, more ...Part) Chart {
	return append(Chart{Deployment("web", image), Service("web"), Test("smoke", "web")}, more...)
}

// WidgetDefinition is the CRD of Widget.
func WidgetDefinition() Part {
	return Object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com").With(`spec: {group: example.com, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true}]}`)
}

// Widget is a custom resource.
func Widget(name string, size int) Part {
	return Object("example.com/v1", "Widget", name).With(`spec: {size: %d}`, size)
}

// File is any file of a chart.
func File(path, text string) Part { return Part{Path: path, Text: text} }

package release

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os/exec"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// postRenderer runs the user's post-renderer, if there is one, and remembers which template made each
// resource. Many post-renderers drop the Source comments, and a subchart's layer depends on them.
type postRenderer struct {
	program *exec.Cmd
	sources map[manifest.Key]string
}

// newPostRenderer returns a postRenderer for a single rendering. Its program is killed when ctx ends.
func (e *Env) newPostRenderer(ctx context.Context, name string, args []string) (*postRenderer, error) {
	p := &postRenderer{sources: map[manifest.Key]string{}}
	if name == "" {
		return p, nil
	}
	p.program = e.postRendererCommand(ctx, name, args)
	_, err := exec.LookPath(p.program.Path)
	if err = cmp.Or(p.program.Err, err); err != nil {
		return nil, report.Errorf(report.InvalidInput, "cannot run the post-renderer: %v", err).Try("give --post-renderer the path of a program, or the name of a plugin")
	}
	return p, nil
}

// Run gives the program the manifest as Helm 3 would. Helm 4 reformats the manifest first, so its helm-diff sees a change.
func (p *postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	if p.program == nil {
		return rendered, nil
	}
	resources, _ := manifest.Parse(rendered.String(), "") // the post-renderer may mend a broken manifest
	var secrets []string
	for _, r := range resources {
		p.sources[keyWithoutNamespace(r)] = r.Source
		secrets = append(secrets, manifest.SecretData(r.Unstructured)...)
	}
	var output, complaint bytes.Buffer
	p.program.Stdin, p.program.Stdout, p.program.Stderr = rendered, &output, &complaint
	if err := p.program.Run(); err != nil {
		return nil, redactValues(fmt.Errorf("%s: %w: %s", p.program.Path, err, bytes.TrimSpace(complaint.Bytes())), secrets)
	}
	return &output, nil
}

// restoreSources gives resources the template path that the post-renderer has dropped.
func (p *postRenderer) restoreSources(resources []manifest.Resource) {
	for i, r := range resources {
		if r.Source == "" {
			resources[i].Source = p.sources[keyWithoutNamespace(r)]
		}
	}
}

func keyWithoutNamespace(r manifest.Resource) manifest.Key {
	return manifest.NewKey(r.Key().GroupKind(), "", r.GetName())
}

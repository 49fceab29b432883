package release

import (
	"bytes"

	"helm.sh/helm/v3/pkg/postrender"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
	"github.com/progressive-helm/progressive-helm/internal/report"
)

// postRenderer runs the user's, if there is one, and remembers which template made each
// resource. Many drop the comments that say so, and a subchart's place depends on them.
type postRenderer struct {
	program postrender.PostRenderer
	sources map[manifest.Key]string
}

func newPostRenderer(path string, args []string) (p *postRenderer, err error) {
	p = &postRenderer{sources: map[manifest.Key]string{}}
	if path == "" {
		return p, nil
	}
	if p.program, err = postrender.NewExec(path, args...); err != nil {
		return nil, report.Errorf(report.InvalidInput, "cannot run the post-renderer: %v", err).Try("give --post-renderer the path of a program")
	}
	return p, nil
}

func (p *postRenderer) Run(rendered *bytes.Buffer) (*bytes.Buffer, error) {
	if p.program == nil {
		return rendered, nil
	}
	resources, _ := manifest.Parse(rendered.String(), "") // the program may be what mends it
	var secrets []string
	for _, r := range resources {
		p.sources[anywhere(r)] = r.Source
		secrets = append(secrets, manifest.SecretData(r.Unstructured)...)
	}
	result, err := p.program.Run(rendered)
	if err != nil {
		return nil, without(err, secrets) // it holds the program's stderr
	}
	return result, nil
}

// credit gives resources the template that they have lost.
func (p *postRenderer) credit(resources []manifest.Resource) {
	for i, r := range resources {
		if r.Source == "" {
			resources[i].Source = p.sources[anywhere(r)]
		}
	}
}

func anywhere(r manifest.Resource) manifest.Key {
	return manifest.NewKey(r.Key().GroupKind(), "", r.GetName())
}

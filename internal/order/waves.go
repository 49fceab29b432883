package order

import (
	"errors"
	"strconv"
	"strings"

	"github.com/progressive-helm/progressive-helm/internal/manifest"
)

// readWave reads the annotation to order by, with the exceptions of werf and Argo CD
// where it is theirs.
func (b *builder) readWave(it *item) error {
	if b.By == "" || b.By == manifest.WerfWeightAnnotation && werfIgnores(it.Resource) {
		return nil
	}
	err := manifest.Annotated(it.Resource, b.By, &it.wave, parseWave)
	if _, set := it.Annotation(b.By); set && err == nil {
		it.waved = true
		return nil
	}
	if b.By != manifest.SyncWaveAnnotation {
		return err
	}
	weight, _ := it.Annotation("helm.sh/hook-weight")
	it.wave, _ = parseWave(weight)
	it.waved = it.wave != 0
	if err != nil {
		b.warn("%v; it counts as %d, as in Argo CD", err, it.wave)
	}
	return nil
}

func parseWave(text string) (int, error) {
	wave, err := strconv.Atoi(text)
	if err != nil {
		return 0, errors.New(`use a whole number in quotes, such as "-1"`)
	}
	return wave, nil
}

func werfIgnores(r manifest.Resource) bool {
	for key := range r.GetAnnotations() {
		if strings.HasPrefix(key, "werf.io/deploy-dependency-") {
			return true
		}
	}
	return r.Key().Is(manifest.CRD, manifest.Namespace)
}

// Weigh gives each hook that has the annotation to order by its value as its weight.
func Weigh(hooks []manifest.Hook, by string) error {
	for i, hook := range hooks {
		if err := manifest.Annotated(hook.Resource, by, &hooks[i].Weight, parseWave); err != nil && by != manifest.SyncWaveAnnotation {
			return err
		}
	}
	return nil
}

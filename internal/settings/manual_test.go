package settings

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/progressive-helm/progressive-helm/test/manual"
)

func TestTheManualsSettingsAreValid(t *testing.T) {
	example := regexp.MustCompile("(?s)```yaml\n((?:steps|gates|checks|resources|subcharts):.*?)```")
	gates := 0
	for _, page := range manual.Pages(t, "../..") {
		for _, match := range example.FindAllStringSubmatch(page, -1) {
			gates += len(parse(t, match[1]).gates)
		}
	}
	assert.Equal(t, 3, gates)
}

package report

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOneSlipIsAMisspellingAndTwoAreAnotherWord(t *testing.T) {
	for word, want := range map[string]string{
		"promot": "promote", "deplyo": "deploy", "Deploy": "deploy", "deeploy": "deploy", "rest": "test", "etst": "test",
		"list": "", "get": "", "dep": "", "": "",
	} {
		assert.Equal(t, want, Meant(word, []string{"deploy", "promote", "test"}), word)
	}
}

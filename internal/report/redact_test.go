package report

import (
	"encoding/base64"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestSecretsAreRedactedEverywhere(t *testing.T) {
	const leak = "hunter2! aHVudGVyMiE= hunter2!-longer second-line true"
	var live strings.Builder
	recorder := NewRecorder(NewProgress(&live, Style{}))
	for _, secret := range []string{"hunter2!", "hunter2!-longer", "first-line\nsecond-line\n", "true"} {
		recorder.Secrets.Add(secret)
	}
	recorder.Bad("%s", leak)
	recorder.Quote(leak)
	recorder.Warn("%s", leak)
	recorder.AddTest(Test{Log: leak, Note: leak})
	recorder.Update(func(r *Report) { r.Notes, r.Status = leak, ailing(leak).Status })
	asJSON, err := JSON(recorder.Finish(Failed, &Cause{Message: leak, Log: leak, Events: []string{leak}, Also: []*Cause{{Log: leak}}}))
	require.NoError(t, err)

	assert.Equal(t, 14, strings.Count(asJSON+live.String(), "[redacted] [redacted] [redacted] [redacted] true"))
	assert.NotContains(t, asJSON+live.String(), "hunter2")
}

func TestEscapedSecretsAreRedacted(t *testing.T) {
	var secrets Secrets
	secrets.Add(`a&b/"c d`)
	assert.Equal(t, "[redacted] [redacted]", secrets.Redact(`a%26b%2F%22c+d a\u0026b/\"c d`))
}

func TestASecretIsRedactedWithinBase64AndYAMLAndAURL(t *testing.T) {
	var secrets Secrets
	secrets.Add("it's: open-sesame")
	for _, user := range []string{"", "u:", "me:", "you:"} {
		for _, end := range []string{"", "\n", "\r\n"} {
			shown := secrets.Redact(base64.StdEncoding.EncodeToString([]byte(user + "it's: open-sesame" + end)))
			assert.Regexp(t, `^[\w+/]{0,6}\[redacted\][\w+/=]{0,7}$`, shown)
		}
	}
	assert.Equal(t, "'[redacted]' postgres://me:[redacted]@db:5432/a http://web:80/a@b",
		secrets.Redact("'it''s: open-sesame' postgres://me:p@ss@db:5432/a http://web:80/a@b"))
}

func redacted(text string, values ...string) string {
	var secrets Secrets
	secrets.Add(values...)
	return secrets.Redact(text)
}

func encoded(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestTheFormsOfASecret(t *testing.T) {
	const docker = `{"auths": {"a": {"username": "robot-user", "password": "p\u0026ss-word"}, "b": {"auth": "bWU6b3Blbi1zZXNhbWU="}}}`
	for name, tc := range map[string]struct{ secret, text, want string }{
		"Go's quotes":                {"a\x01b\"é<cdef", strconv.Quote("a\x01b\"é<cdef"), `"[redacted]"`},
		"JSON that leaves HTML":      {"a<b\x01\"cdef", `"a<b\u0001\"cdef"`, `"[redacted]"`},
		"JSON within JSON":           {`open"sesame`, `"\"open\\\"sesame\""`, `"\"[redacted]\""`},
		"a shell's trace":            {"it's sesame", `+ login 'it'\''s sesame'`, "+ login '[redacted]'"},
		"base64 for a URL":           {"???>>>???", "t=Pz8_Pj4-Pz8_", "t=[redacted]"},
		"without its newline":        {"open-sesame\n", "open-sesame, " + encoded("open-sesame"), "[redacted], [redacted]"},
		"coloured in part":           {"open-sesame", "open-\x1b[31mses\x1b[0mame!", "[redacted]!"},
		"mostly spaces":              {"a b c d", "a b c d, abcd, a b c d", "[redacted], abcd, [redacted]"},
		"a short one only in base64": {"admin\n", "admin " + encoded("admin\n"), "admin [redacted]"},
		"a registry's logins":        {docker, "robot-user p&ss-word open-sesame", "robot-user [redacted] [redacted]"},
		"the password of a URL":      {"postgres://me:open%20sesame@db/shop", "bad password open sesame", "bad password [redacted]"},
		"a file's settings":          {"host: db-host\nDB_PASS='open sesame'\ntoken: abcdef", "db-host, open sesame, abcdef", "db-host, [redacted], [redacted]"},
		"a connection string":        {"Server=db;Password=open-sesame;Port=1", "open-sesame", "[redacted]"},
		"a token that nobody gave":   {"", "Bearer eyJhbGciOiJub25lIn0.eyJzdWIiOiJtZSJ9.c2ln.", "Bearer [redacted]."},
		"a Secret's patch": {
			"", `Secret/s: patch: Invalid value: "map[a:\"b]": bad` + "\n" + `Service/s: patch: Invalid value: "map[]"`,
			`Secret/s: patch: Invalid value: "[redacted]": bad` + "\n" + `Service/s: patch: Invalid value: "map[]"`,
		},
	} {
		assert.Equal(t, tc.want, redacted(tc.text, tc.secret), name)
	}
}

func TestANameStaysWholeIfASecretIsOnlyAPartOfIt(t *testing.T) {
	var secrets Secrets
	const long = "0b2b0cc1-93ef-58b1-3cf9-4051b4ea17da-a8bab4e0"
	secrets.Add("elastic", "postgres", "open-sesame", long)
	secrets.Spare("elasticsearch-master", "shop-elastic", "postgres", "open", long)
	for text, want := range map[string]string{
		"StatefulSet/elasticsearch-master: elasticsearch-master-0": "StatefulSet/elasticsearch-master: elasticsearch-master-0",
		"elastic@shop-elastic.shop.svc":                            "[redacted]@shop-elastic.shop.svc",
		"elasticsearch elasticsearch-masters my-shop-elastic":      "[redacted]search [redacted]search-masters my-shop-[redacted]",
		"shop-elastic-elastic":                                     "shop-elastic-[redacted]",
		long:                                                       "[redacted]",
		"postgres postgres-0":                                      "[redacted] [redacted]-0",
		"open-sesame":                                              "[redacted]",
	} {
		assert.Equal(t, want, secrets.Redact(text))
	}
}

func TestSecretsThatOverlapAreRedactedAsOne(t *testing.T) {
	assert.Equal(t, "<[redacted]>", redacted("<first-shared-second>", "first-shared", "shared-second"))
}

func TestAFoldedSecretIsRedacted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`Q([A-Zé'"\\:#<&]{1,9}[ \t]{1,2}){6,40}Q`).Draw(t, "secret")
		folded, err := yaml.Marshal(map[string]string{"key": secret})
		require.NoError(t, err)
		wrapped := regexp.MustCompile(rapid.SampledFrom([]string{".{64}", ".{76}"}).Draw(t, "width")).ReplaceAllString(encoded(secret), "$0\r\n")
		assert.NotRegexp(t, "[A-Z]", redacted(string(folded)+wrapped, secret))
	})
}

func TestOfASecretThatWasCutOnlyTheEdgeShows(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Zé]{100,200}`).Draw(t, "secret")
		text := rapid.SampledFrom([]string{secret, encoded(secret)}).Draw(t, "form")
		cut := rapid.IntRange(pieceLength, len(text)-pieceLength).Draw(t, "cut")
		for _, part := range []string{text[:cut], text[cut:]} {
			shown := redacted(strings.ToValidUTF8(part+" ", ""), secret)
			assert.True(t, utf8.ValidString(shown))
			if len(part) > pieceLength+pieceStride {
				assert.LessOrEqual(t, len(strings.ReplaceAll(shown, Redacted, "")), pieceStride)
			}
		}
	})
}

// fill gives every text within a value the same content, and every list one item.
func fill(part reflect.Value, text string, above ...reflect.Type) {
	switch part.Kind() {
	case reflect.String:
		if part.Type() == reflect.TypeFor[string]() {
			part.SetString(text)
		}
	case reflect.Pointer:
		// A type that contains itself is filled twice.
		if len(slices.DeleteFunc(slices.Clone(above), func(t reflect.Type) bool { return t != part.Type() })) < 2 {
			part.Set(reflect.New(part.Type().Elem()))
			fill(part.Elem(), text, append(above, part.Type())...)
		}
	case reflect.Slice:
		part.Set(reflect.MakeSlice(part.Type(), 1, 1))
		fill(part.Index(0), text, above...)
	case reflect.Struct:
		for _, field := range part.Fields() {
			if field.CanSet() {
				fill(field, text, above...)
			}
		}
	case reflect.Map, reflect.Interface, reflect.Array:
		panic("redactPart does not look into a " + part.Type().String())
	}
}

func TestOnlyNamesEscapeRedaction(t *testing.T) {
	var r Report
	fill(reflect.ValueOf(&r).Elem(), "open-sesame")
	var secrets Secrets
	secrets.Add("open-sesame")
	secrets.redactReport(&r)
	asJSON, err := JSON(r)
	require.NoError(t, err)

	whole := map[string]bool{}
	for _, match := range regexp.MustCompile(`"(\w+)":[\s\[]*"open-sesame`).FindAllStringSubmatch(asJSON, -1) {
		whole[match[1]] = true
	}
	assert.Equal(t, "action after chart command commit down event kept layer misconfigured name namespace next oldConfig pod reason "+
		"release replaced repository resource routes source status step steps targets triedBy type unreadBy",
		strings.Join(slices.Sorted(maps.Keys(whole)), " "))
	assert.Equal(t, Redacted, r.Shared[0].Report.Resources[0].Reason, "only a condition's reason is a name")
	assert.Empty(t, r.URL)
}

func BenchmarkManySecretsAndShortTexts(b *testing.B) {
	for b.Loop() {
		var secrets Secrets
		for i := range 5000 {
			secrets.Add(fmt.Sprintf("password-%d", i), strings.Repeat(encoded(strconv.Itoa(i*7919)), 8))
			for range 10 {
				secrets.Redact("Deployment/web: 3 of 4 pods are ready, with password-12")
			}
		}
	}
}

func TestWhatARehearsalLearnsIsHiddenInTheReport(t *testing.T) {
	recorder := Silent()
	recorder.Aside().Secrets.Add("open-sesame")
	assert.Equal(t, Redacted, recorder.Finish(Refused, &Cause{Message: "open-sesame"}).Cause.Message)
}

package cli

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/progressive-helm/progressive-helm/internal/deploy"
	"github.com/progressive-helm/progressive-helm/internal/release"
)

// addHelmFlags adds the flags of `helm upgrade`, under Helm's names.
func addHelmFlags(flags *pflag.FlagSet, o *deploy.Options) {
	v := &o.Values
	flags.VarP(valuesFiles(v, false), "values", "f", "values from a YAML `file` or URL, or - for stdin (repeatable)")
	flags.Var(valuesFiles(v, true), "secret-values", "values from a YAML `file` that are redacted everywhere (repeatable)")
	flags.StringArrayVar(&v.Set, "set", nil, "set values, as `key=value`,key=value (repeatable)")
	flags.StringArrayVar(&v.SetString, "set-string", nil, "set values that stay strings, as `key=value` (repeatable)")
	flags.StringArrayVar(&v.SetFile, "set-file", nil, "set values to the content of files, as `key=path` (repeatable)")
	flags.StringArrayVar(&v.SetJSON, "set-json", nil, "set values from JSON, as `key=json` (repeatable)")
	flags.StringArrayVar(&v.SetLiteral, "set-literal", nil, "set one string exactly as given, as `key=value` (repeatable)")

	r := &o.Render
	flags.BoolVar(&r.ResetValues, "reset-values", false, "start from the chart's values, even if none are given")
	flags.BoolVar(&r.ReuseValues, "reuse-values", false, "start from the previous revision's values")
	flags.BoolVar(&r.ResetThenReuseValues, "reset-then-reuse-values", false, "start from the chart's values and those that the previous revision was given")
	flags.StringVar(&r.PostRenderer, "post-renderer", "", "`program` or Helm 4 plugin that filters the rendered manifest")
	flags.StringArrayVar(&r.PostRendererArgs, "post-renderer-args", nil, "an `argument` for the post-renderer (repeatable)")
	flags.BoolVar(&r.SubchartNotes, "render-subchart-notes", false, "show the notes of subcharts too")
	flags.BoolVar(&r.SkipSchemaValidation, "skip-schema-validation", false, "do not check the values against the chart's schema")
	flags.BoolVar(&r.EnableDNS, "enable-dns", false, "let templates look up host names")
	flags.StringToStringVarP(&r.Labels, "labels", "l", nil, "labels for the release's record, as `key=value`; null removes one")
	labels := flags.Lookup("labels")
	labels.Value = thenChecked{labels.Value, func() error { return release.CheckLabels(r.Labels) }}

	flags.BoolVar(&o.CreateNamespace, "create-namespace", false, "create the namespace if it is missing")
	flags.BoolVar(&o.SkipCRDs, "skip-crds", false, "do not install the chart's crds/")
	flags.BoolVar(&o.TakeOwnership, "take-ownership", false, "adopt objects that exist and are not the release's")
	flags.BoolVar(&o.HideNotes, "hide-notes", false, "do not show the chart's notes")
	flags.StringVar(&o.Description, "description", "", "description for the release's history")

	s := &o.Source
	flags.StringVar(&s.Version, "version", "", "the chart's version, or a range; the latest by default")
	flags.BoolVar(&s.Devel, "devel", false, "let the latest version be a pre-release")
	flags.StringVar(&s.Repo, "repo", "", "`URL` of the chart's repository")
	flags.StringVar(&s.Username, "username", "", "user name for the repository or registry")
	flags.StringVar(&s.Password, "password", "", "password for the repository or registry")
	flags.BoolVar(&s.PassCredentials, "pass-credentials", false, "send the password to any host that the repository points to")
	flags.StringVar(&s.CAFile, "ca-file", "", "`file` of certificates to trust for the repository or registry")
	flags.StringVar(&s.CertFile, "cert-file", "", "client certificate `file` for the repository or registry")
	flags.StringVar(&s.KeyFile, "key-file", "", "client key `file` for the repository or registry")
	flags.BoolVar(&s.InsecureSkipTLSVerify, "insecure-skip-tls-verify", false, "do not check the certificate of the repository or registry")
	flags.BoolVar(&s.PlainHTTP, "plain-http", false, "talk to the registry without TLS")
	flags.BoolVar(&s.Verify, "verify", false, "check the chart's signature")
	flags.StringVar(&s.Keyring, "keyring", defaultKeyring(), "`file` of public keys for --verify")
	flags.BoolVar(&s.DependencyUpdate, "dependency-update", false, "fetch the chart's missing dependencies")
	addFixedFlags(flags, fixedFlags)
}

func addFixedFlags(flags *pflag.FlagSet, fixed []fixedFlag) {
	for _, f := range fixed {
		if flags.Lookup(f.name) != nil {
			continue // this command has the choice
		}
		flag := flags.VarPF(&flagValue{kind: "string", set: f.check}, f.name, f.short, "")
		flag.NoOptDefVal, flag.Hidden = f.bare, true
	}
}

func defaultKeyring() string {
	if home, set := os.LookupEnv("GNUPGHOME"); set {
		return filepath.Join(home, "pubring.gpg")
	}
	home, _ := os.UserHomeDir()
	return filepath.Join(home, ".gnupg", "pubring.gpg")
}

// fixedFlag is a flag of Helm 3 or 4 that offers a choice which we do not. It
// accepts the values that ask for what we do anyway, and refuses the others.
type fixedFlag struct {
	name, short string
	// bare is its value when given without one. If empty, it needs a value.
	bare string
	// accepts is nil if any value will do.
	accepts []string
	why     string
}

var (
	yes = []string{"true", "t", "1"}
	no  = []string{"false", "f", "0"}
)

const (
	alwaysWaits = "a release is always waited for, Jobs included; drop the flag"
	alwaysUndos = "a failed release is rolled back and cleaned up; use --on-failure keep to leave it in place"
	neverForces = "replacing objects whole would restart every pod at once; drop the flag, or delete the object first"
	clientSide  = "objects are patched as Helm 3 patches them, not applied on the server side; drop the flag"
	noDryRun    = "there is no dry run; `progressive-helm plan` without this flag shows what a deploy would do, and `helm template` shows the manifest"
)

var fixedFlags = []fixedFlag{
	{name: "install", short: "i", bare: "true", accepts: yes, why: "a missing release is always installed; drop the flag"},
	{name: "wait", bare: "true", accepts: append([]string{"watcher", "legacy"}, yes...), why: alwaysWaits},
	{name: "wait-for-jobs", bare: "true", accepts: yes, why: alwaysWaits},
	{name: "atomic", bare: "true", accepts: yes, why: alwaysUndos},
	{name: "rollback-on-failure", bare: "true", accepts: yes, why: alwaysUndos},
	{name: "cleanup-on-fail", bare: "true", accepts: yes, why: alwaysUndos},
	{name: "force", bare: "true", accepts: no, why: neverForces},
	{name: "force-replace", bare: "true", accepts: no, why: neverForces},
	{name: "recreate-pods", bare: "true", accepts: no, why: "every pod would restart at once; change an annotation of the pod template instead"},
	{name: "server-side", accepts: append([]string{"auto"}, no...), why: clientSide},
	{name: "force-conflicts", bare: "true", accepts: no, why: clientSide},
	{name: "dry-run", bare: "client", accepts: append([]string{"none"}, no...), why: noDryRun},
	{name: "hide-secret", bare: "true", accepts: no, why: "the flag is for dry runs, and " + noDryRun},
	// Only the API server validates objects, and Helm 3's SDK keeps no such cache.
	{name: "disable-openapi-validation", bare: "true"},
	{name: "content-cache"},
}

var fixedUninstallFlags = []fixedFlag{
	{name: "wait", bare: "true", accepts: append([]string{"watcher", "legacy"}, yes...), why: alwaysWaits},
	{name: "cascade", accepts: []string{"background", "foreground"}, why: "uninstall waits until the pods have gone; use `helm uninstall` to leave the pods running"},
	{name: "dry-run", bare: "true", accepts: no, why: "there is no dry run; `helm get manifest` shows what would be deleted"},
}

func (f fixedFlag) check(value string) error {
	if f.accepts == nil || slices.Contains(f.accepts, strings.ToLower(value)) {
		return nil
	}
	return errors.New(f.why)
}

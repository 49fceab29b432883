package manifest

import "strings"

// SetsRules reports whether such an object may decide which other objects the cluster admits.
func (k Key) SetsRules() bool {
	ofPolicyEngine := strings.HasSuffix(k.Group, "kyverno.io") || strings.HasSuffix(k.Group, "gatekeeper.sh")
	return k.Group == AdmissionGroup || k.Group == "" && k.Kind == "LimitRange" || ofPolicyEngine
}

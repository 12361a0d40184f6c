package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/providerkit/providerkit/instances"
)

// LabelValue makes s a valid label value. One that is valid already is returned as it is.
//
// Otherwise each run of other characters becomes "_", and the result is trimmed and cut to 63 bytes.
// If that drops letters outside ASCII, or everything, a hash of s is added to keep zones apart.
func LabelValue(s string) string {
	if len(validation.IsValidLabelValue(s)) == 0 {
		return s
	}
	const edges = "-_."
	words := strings.FieldsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || (!unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '.')
	})
	value := strings.Trim(strings.Join(words, "_"), edges)

	var suffix string
	if value == "" || strings.ContainsFunc(s, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsLetter(r) }) {
		sum := sha256.Sum256([]byte(s))
		suffix = "-" + hex.EncodeToString(sum[:4])
	}
	value = value[:min(len(value), validation.LabelValueMaxLength-len(suffix))]
	return strings.TrimLeft(strings.TrimRight(value, edges)+suffix, edges)
}

// TopologyLabels returns the labels to set on a Node that has the given ones, so that it shows the
// VM's instance type, zone and region. It only fills gaps, unless move is set: then it also corrects
// the zone and region, in their deprecated spelling too, which upstream copies over the current one.
func TopologyLabels(have map[string]string, in instances.Instance, move bool) map[string]string {
	set := map[string]string{}
	for _, l := range []struct {
		key, deprecated, value string
		move                   bool
	}{
		{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, in.Type, false},
		{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone, in.Zone, move},
		{corev1.LabelTopologyRegion, corev1.LabelFailureDomainBetaRegion, in.Region, move},
	} {
		if l.value == "" || in.Incomplete != "" {
			continue
		}
		value, lacking := LabelValue(l.value), have[l.key] == "" && have[l.deprecated] == ""
		if lacking || (l.move && have[l.key] != value) {
			set[l.key] = value
		}
		if lacking || (l.move && have[l.deprecated] != "" && have[l.deprecated] != value) {
			set[l.deprecated] = value
		}
	}
	return set
}

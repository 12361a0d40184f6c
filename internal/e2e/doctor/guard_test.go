package doctor_test

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var guardTests = map[string]func(*rig){
	"guard: the manifest's roles only read": func(r *rig) {
		rbac := r.hub.Client.RbacV1()
		var rules []rbacv1.PolicyRule
		for _, name := range []string{"providerkit-doctor", "providerkit-doctor-vm"} {
			role, err := rbac.ClusterRoles().Get(r.Context(), name, metav1.GetOptions{})
			must(r, err)
			rules = append(rules, role.Rules...)
		}
		role, err := rbac.Roles("kube-system").Get(r.Context(), "providerkit-doctor", metav1.GetOptions{})
		must(r, err)
		for _, rule := range append(rules, role.Rules...) {
			if slices.Equal(rule.Resources, []string{"subjectaccessreviews"}) {
				continue // a question
			}
			if slices.ContainsFunc(rule.Verbs, func(v string) bool { return v != "get" && v != "list" }) || strings.ContainsAny(strings.Join(rule.Resources, ""), "/*") {
				r.Errorf("%v is more than a read", rule)
			}
		}
	},
}

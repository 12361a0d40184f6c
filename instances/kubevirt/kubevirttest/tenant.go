package kubevirttest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	virtv1 "kubevirt.io/api/core/v1"
)

// Account is the name of the service account that drivers connect as.
const Account = "cloud-provider"

var (
	crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	vmResource  = virtv1.GroupVersion.WithResource("virtualmachines")
	vmiResource = virtv1.GroupVersion.WithResource("virtualmachineinstances")
)

// crdTemplate accepts any content. With no status subresource, one write makes a running VM.
const crdTemplate = `{
	"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
	"metadata": {"name": "%[2]s.%[3]s"},
	"spec": {
		"group": %[3]q, "scope": "Namespaced", "names": {"kind": %[1]q, "plural": %[2]q},
		"versions": [{
			"name": %[4]q, "served": true, "storage": true,
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}
		}]
	}
}`

// kinds names the kind of each custom resource.
var kinds = map[schema.GroupVersionResource]string{
	vmResource: "VirtualMachine", vmiResource: "VirtualMachineInstance",
	imageResource: "VirtualMachineImage", keyPairResource: "KeyPair", networkResource: "NetworkAttachmentDefinition",
}

func (s *Server) installCRDs(ctx context.Context, resources ...schema.GroupVersionResource) error {
	for _, r := range resources {
		var crd unstructured.Unstructured
		if err := crd.UnmarshalJSON(fmt.Appendf(nil, crdTemplate, kinds[r], r.Resource, r.Group, r.Version)); err != nil {
			return err
		}
		if _, err := s.dynamic.Resource(crdResource).Create(ctx, &crd, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		err := eventually(ctx, func() error {
			_, err := s.dynamic.Resource(r).List(ctx, metav1.ListOptions{Limit: 1})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) createTenant(ctx context.Context) error {
	s.namespace = s.scheme + "-" + rand.String(8)
	if _, err := s.core.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, metav1.CreateOptions{}); err != nil {
		return err
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: Account}}
	if _, err := s.core.CoreV1().ServiceAccounts(s.namespace).Create(ctx, account, metav1.CreateOptions{}); err != nil {
		return err
	}
	rules := []rbacv1.PolicyRule{{
		APIGroups: []string{vmResource.Group}, Resources: []string{vmResource.Resource, vmiResource.Resource}, Verbs: []string{"get", "list", "watch"},
	}}
	if s.harvester() {
		rules = append(rules, rbacv1.PolicyRule{
			APIGroups: []string{virtv1.SubresourceGroupName}, Resources: []string{vmiResource.Resource + "/guestosinfo"}, Verbs: []string{"get"},
		})
	} else {
		rules = append(rules, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get"}})
	}
	if err := s.Grant(rules...); err != nil {
		return err
	}
	return s.issueToken(ctx)
}

// Grant gives the drivers' account more rights, in every namespace, and waits until they apply.
// Each rule needs an API group, a resource and a verb.
func (s *Server) Grant(rules ...rbacv1.PolicyRule) error {
	if len(rules) == 0 {
		return nil
	}
	first := rules[0]
	if len(first.APIGroups) == 0 || len(first.Resources) == 0 || len(first.Verbs) == 0 {
		return errors.New("a rule needs an API group, a resource and a verb")
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	meta, rbac := metav1.ObjectMeta{Name: s.namespace + "-" + rand.String(5)}, s.core.RbacV1()
	if _, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: rules}, metav1.CreateOptions{}); err != nil {
		return err
	}
	s.deleteOnClose(rbac.ClusterRoles().Delete, meta.Name)
	_, err := rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: meta,
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: meta.Name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: Account}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	s.deleteOnClose(rbac.ClusterRoleBindings().Delete, meta.Name)
	return s.awaitRight(ctx, first)
}

func (s *Server) awaitRight(ctx context.Context, rule rbacv1.PolicyRule) error {
	wanted := &authorizationv1.ResourceAttributes{Group: rule.APIGroups[0], Verb: rule.Verbs[0]}
	wanted.Resource, wanted.Subresource, _ = strings.Cut(rule.Resources[0], "/")
	if len(rule.ResourceNames) > 0 {
		wanted.Name = rule.ResourceNames[0]
	}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: "system:serviceaccount:" + s.namespace + ":" + Account, ResourceAttributes: wanted,
	}}
	return eventually(ctx, func() error {
		answer, err := s.core.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
		if err == nil && !answer.Status.Allowed {
			return errors.New("the role does not apply")
		}
		return err
	})
}

func (s *Server) deleteOnClose(remove func(context.Context, string, metav1.DeleteOptions) error, name string) {
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return remove(ctx, name, metav1.DeleteOptions{})
	})
}

// RotateToken issues a new token, and rejects the earlier ones from then on.
// Call [Server.WriteConfig] again to put it in the files.
func (s *Server) RotateToken() error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return s.issueToken(ctx)
}

func (s *Server) issueToken(ctx context.Context) error {
	// The lifetime differs each time, or a server that gives tokens no ID would repeat one within a second.
	lifetime := int64(24*60*60 + rand.Intn(1_000_000))
	issued, err := s.core.CoreV1().ServiceAccounts(s.namespace).CreateToken(ctx, Account,
		&authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: &lifetime}}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revoked[s.token], s.token, s.presented = true, issued.Status.Token, ""
	return nil
}

func (s *Server) currentToken() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.token
}

func eventually(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(20 * time.Millisecond):
		}
	}
}

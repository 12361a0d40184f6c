// Package rancher says why a Cluster API cluster is not imported into Rancher.
package rancher

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/check"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/cluster"
	"github.com/providerkit/providerkit/examples/doctor/doctorapp/internal/report"
)

const importLabel = "cluster-api.cattle.io/rancher-auto-import"

var (
	rancherSettings = cluster.Resource{Group: "management.cattle.io", Name: "settings", Versions: []string{"v3"}}
	capiClusters    = cluster.Resource{Group: "cluster.x-k8s.io", Name: "clusters", Versions: []string{"v1beta2", "v1beta1"}}
)

type setting struct {
	metav1.ObjectMeta `json:"metadata"`
	Value             string `json:"value"`
	Default           string `json:"default"`
}

// changed is when the value was last written, as near as the API server records it.
func (s setting) changed() time.Time {
	last := s.CreationTimestamp.Time
	for _, entry := range s.ManagedFields {
		if entry.Time == nil || !entry.Time.After(last) || entry.FieldsV1 == nil {
			continue
		}
		if fields, err := entry.FieldsV1.MarshalJSON(); err == nil && bytes.Contains(fields, []byte(`"f:value"`)) {
			last = entry.Time.Time
		}
	}
	return last
}

type diagnosis struct{ *check.Run }

// Command returns "doctor rancher".
func Command(run *check.Run) *cobra.Command {
	d := &diagnosis{Run: run}
	return &cobra.Command{
		Use:   "rancher [CLUSTER...]",
		Short: "Say why a Cluster API cluster is not imported into Rancher",
		Long: "Say why a Cluster API cluster is not imported into Rancher. The management cluster is Rancher's,\n" +
			"and the cluster to examine is the workload cluster, whose agent is checked.",
		Example: "  doctor rancher prod -n fleet --management-context rancher --context prod",
		RunE:    d.Check(d.checkRancher),
	}
}

func (d *diagnosis) checkRancher(ctx context.Context, names []string) error {
	rancher, err := d.ConnectManagement()
	if err != nil {
		return err
	}
	cacerts, trusted, err := d.checkCACerts(ctx, rancher)
	if errors.Is(err, cluster.ErrNotServed) {
		return fmt.Errorf("%w; name Rancher's cluster with --management-context", err)
	} else if err != nil {
		d.Skip("cacerts, and what depends on it", err)
	}
	if err := d.checkImportLabels(ctx, rancher, names); err != nil {
		d.Skip("the auto-import label", err)
	}
	if err := d.checkTurtles(ctx, rancher, cacerts.changed()); err != nil {
		d.Skip("Turtles", err)
	}

	workload, err := d.Connect()
	if err != nil {
		return err
	}
	if err := d.checkAgent(ctx, workload); err != nil {
		d.Skip("the cluster agent", err)
	}
	if err := d.checkServerCA(ctx, workload, trusted); err != nil {
		d.Skip("serverca", err)
	}
	return nil
}

func (d *diagnosis) checkCACerts(ctx context.Context, c *cluster.Cluster) (cacerts setting, trusted []*x509.Certificate, err error) {
	all, err := cluster.List[setting](ctx, c, rancherSettings, "")
	if err != nil {
		return cacerts, nil, err
	}
	mode := "strict"
	for _, s := range all {
		switch s.Name {
		case "cacerts":
			cacerts = s
		case "agent-tls-mode":
			mode = cmp.Or(s.Value, s.Default, mode)
		}
	}
	f := report.Finding{
		Object:  "Setting cacerts",
		Fix:     "set its value to the PEM chain of the CA behind Rancher's public address, then restart Turtles",
		Command: c.Kubectl("edit", "settings.management.cattle.io", "cacerts"),
	}
	trusted, err = parseCertificates([]byte(cacerts.Value))
	switch {
	case err != nil:
		f.Reason, f.Cause = "CACertsInvalid", "its value cannot be parsed: "+err.Error()
		d.Find(f)
	case len(trusted) > 0 && !slices.ContainsFunc(trusted, func(cert *x509.Certificate) bool { return time.Now().Before(cert.NotAfter) }):
		f.Reason, f.Cause = "CACertsInvalid", "every certificate in it has expired"
		d.Find(f)
	case len(trusted) == 0 && mode != "system-store":
		f.Reason, f.Cause = "CACertsEmpty", "it is empty, as when TLS ends outside Rancher, and agent-tls-mode is "+mode+", so Turtles imports nothing"
		d.Find(f)
	}
	s := report.Subject{Object: f.Object, Summary: report.Count(len(trusted), "certificate") + ", agent-tls-mode " + mode}
	for _, cert := range trusted {
		s.Note("trusts", fmt.Sprintf("%s, until %s", cert.Subject, cert.NotAfter.Format(time.DateOnly)))
	}
	d.Show(s)
	return cacerts, trusted, nil
}

// parseCertificates quotes nothing in its errors: people paste keys by mistake.
func parseCertificates(text []byte) (certs []*x509.Certificate, err error) {
	blocks := bytes.Count(text, []byte("-----BEGIN"))
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("PEM block %d is not a certificate", len(certs)+1)
		}
		certs = append(certs, cert)
	}
	if len(certs) != blocks || (blocks == 0 && len(bytes.TrimSpace(text)) > 0) {
		return nil, errors.New("it is not well-formed PEM")
	}
	return certs, nil
}

// Rancher makes a Cluster API Cluster for each cluster that it provisions itself.
func isRancherCluster(owner metav1.OwnerReference) bool {
	return owner.Kind == "Cluster" && strings.HasPrefix(owner.APIVersion, "provisioning.cattle.io/")
}

func (d *diagnosis) checkImportLabels(ctx context.Context, c *cluster.Cluster, names []string) error {
	clusters, err := cluster.List[object](ctx, c, capiClusters, d.Namespace)
	if err != nil {
		return err
	}
	for _, name := range names {
		if !slices.ContainsFunc(clusters, func(o object) bool { return o.Name == name }) {
			return fmt.Errorf("there is no Cluster %q", name)
		}
	}
	if len(clusters) == 0 {
		return errors.New("found no Cluster; check -n and --management-context")
	}
	for _, o := range clusters {
		if len(names) > 0 && !slices.Contains(names, o.Name) {
			continue
		}
		object := "Cluster " + cluster.Key(o.ObjectMeta)
		if slices.ContainsFunc(o.OwnerReferences, isRancherCluster) {
			d.Show(report.Subject{Object: object, Summary: "is Rancher's own, and needs no import"})
			continue
		}
		value, labelled := o.Labels[importLabel]
		if !labelled {
			// Turtles falls back on the namespace's.
			namespace, err := c.CoreV1().Namespaces().Get(ctx, o.Namespace, metav1.GetOptions{})
			if err != nil {
				d.Skip("the auto-import label of "+object, err)
				continue
			}
			value, labelled = namespace.Labels[importLabel]
		}
		wanted, err := strconv.ParseBool(value)
		if wanted {
			d.Show(report.Subject{Object: object, Summary: "is marked for import"})
			continue
		}
		cause := "neither it nor its namespace has the label " + importLabel
		if labelled {
			cause = fmt.Sprintf("the label %s is %q", importLabel, value)
		}
		d.Find(report.Finding{
			Object: object, Reason: "NotMarkedForImport", Warning: err == nil, Cause: cause + ", so Turtles passes it over", Fix: "label it",
			Command: c.Kubectl("-n", o.Namespace, "label", "--overwrite", "clusters.cluster.x-k8s.io", o.Name, importLabel+"=true"),
		})
	}
	return nil
}

// An object is any resource whose name is enough.
type object struct {
	metav1.ObjectMeta `json:"metadata"`
}

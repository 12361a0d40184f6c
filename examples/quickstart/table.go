package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/providerkit/providerkit/instances/kube"
)

// show prints the Nodes as the API server has them.
func (w *world) show(ctx context.Context, out io.Writer, title string) error {
	list, err := w.cluster.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	slices.SortFunc(list.Items, func(a, b corev1.Node) int { return cmp.Compare(a.Name, b.Name) })

	lines := []string{title, "", "NAME\tSTATUS\tTAINTS\tINTERNAL-IP\tZONE\tPROVIDER-ID"}
	for i := range list.Items {
		lines = append(lines, row(&list.Items[i]))
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintf(table, "%s\n\n", strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

func row(node *corev1.Node) string {
	n, status, ip := kube.Node(node), "NotReady", ""
	if n.Ready {
		status = "Ready"
	}
	if len(n.Addresses) > 0 {
		ip = n.Addresses[0].IP.String()
	}
	var taints []string
	for _, t := range node.Spec.Taints {
		taints = append(taints, path.Base(t.Key))
	}
	cells := []string{n.Name, status, strings.Join(taints, ","), ip, n.Labels[corev1.LabelTopologyZone], n.ProviderID}
	for i := range cells {
		cells[i] = cmp.Or(cells[i], "-")
	}
	return strings.Join(cells, "\t")
}

package main

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/providerkit/providerkit/etcdclean"
	"github.com/providerkit/providerkit/etcdclean/etcdkube"
	"github.com/providerkit/providerkit/instances/provision"
	"github.com/providerkit/providerkit/internal/testenv/etcdcluster"
	"github.com/providerkit/providerkit/internal/testenv/etcdkubelet"
)

// etcdMembers takes one real cluster from three members to none, so its subtests run in order.
func etcdMembers(outer *world) {
	etcd := etcdcluster.Start(outer.T, etcdcluster.Options{})
	etcdkubelet.Start(outer.T, outer.Server, etcd, "")
	step := func(name string, m *etcdcluster.Member, test func(w *world, m *etcdcluster.Member)) {
		ok := outer.Run(name, func(t *testing.T) {
			w := outer.newWorld(t, "vsphere")
			w.life.cleaners.Options.Timeout = etcdcluster.Timeout
			w.create(&corev1.Secret{ObjectMeta: w.meta(clusterName + "-etcd"), Data: map[string][]byte{"tls.crt": etcd.CA.CertPEM, "tls.key": etcd.CA.KeyPEM}})
			w.add("vm", w.spec())
			w.until("vm", ready)
			// The member runs on loopback, which no simulated guest can report.
			w.patch(w.kit("vm"), fmt.Sprintf(`{"status": {"addresses": [{"type": "InternalIP", "address": %q}]}}`, m.IP))
			w.patch(w.machine("vm"), fmt.Sprintf(`{"metadata": {"labels": {%q: ""}}}`, clusterv1.MachineControlPlaneLabel))
			w.patch(w.machine("vm"), fmt.Sprintf(`{"status": {"nodeRef": {"name": %q}}}`, m.NodeName))
			w.remove(w.kit("vm"))
			test(w, m)
			w.wantNothing()
		})
		if !ok {
			outer.FailNow()
		}
	}
	stays := func(w *world, m *etcdcluster.Member) {
		w.down("vm")
		if !etcd.Has(m) {
			w.Error("the member was removed")
		}
	}

	step("AWorkersDeletionTouchesNoMember", etcd.Members[0], func(w *world, m *etcdcluster.Member) {
		w.patch(w.machine("vm"), `{"metadata": {"labels": null}}`)
		stays(w, m)
	})
	step("MemberStaysWhenTheWholeClusterIsGoing", etcd.Members[0], func(w *world, m *etcdcluster.Member) {
		w.patch(w.cluster(), `{"metadata": {"finalizers": ["cluster.cluster.x-k8s.io"]}}`)
		w.remove(w.cluster())
		stays(w, m)
	})
	step("LeaderOfThreeLeavesBeforeItsVMIsTouchedDespiteACrash", etcd.Leader(), func(w *world, m *etcdcluster.Member) {
		// With no writes, the controller dies before it can touch the VM or record anything.
		eventually(w.T, func() error {
			w.restart(0)
			if w.pass("vm"); etcd.Has(m) {
				return fmt.Errorf("%s is still a member", m.Name)
			}
			return nil
		})
		w.restart(forever)
		w.awaitEtcd(isTrue, string(etcdclean.Absent))
		w.down("vm")
		m.Crash()
		etcd.Write()
	})
	step("OneOfTwoLeavesAfterAMoveDroppedItsAddresses", etcd.Followers()[0], func(w *world, m *etcdcluster.Member) {
		w.patch(w.kit("vm"), `{"status": null}`)
		w.awaitEtcd(isTrue, "")
		w.down("vm")
		if m.Crash(); etcd.Has(m) {
			w.Error("the member is still there")
		}
		etcd.Write()
	})
	last := etcd.Leader()
	step("LastVoterOutlastsTheTimeoutUntilAPersonDecides", last, func(w *world, m *etcdcluster.Member) {
		w.awaitEtcd(isFalse, string(etcdclean.ReasonLastVoter))
		w.age(time.Hour)
		w.awaitEtcd(isFalse, string(etcdclean.ReasonLastVoter))

		// Nor does losing sight of etcd let the VM go, however often the controller restarts.
		w.remove(&corev1.Secret{ObjectMeta: w.meta(clusterName + "-kubeconfig")})
		for range 2 {
			w.age(time.Hour)
			w.restart(forever)
			w.life.etcdTimeout = time.Minute
			w.awaitEtcd(isFalse, string(etcdclean.ReasonLastVoter))
		}

		w.patch(w.kit("vm"), fmt.Sprintf(`{"metadata": {"annotations": {%q: ""}}}`, skipEtcdAnnotation))
		w.pass("vm")
		w.wantOnly("vm", provision.ConditionReady, provision.ConditionDeleting, clusterv1.PausedCondition)
		stays(w, m)
	})
	last.Crash()
	step("UnreachableClusterIsGivenUpOnlyWithATimeout", last, func(w *world, _ *etcdcluster.Member) {
		w.life.cleaners.Options.Timeout = time.Second
		w.awaitEtcd(isUnknown, string(etcdclean.ReasonUnreachable))
		w.age(24 * time.Hour)
		w.awaitEtcd(isUnknown, string(etcdclean.ReasonUnreachable))
		w.wantCondition("vm", conditionEtcd, isUnknown, string(etcdclean.ReasonUnreachable), skipEtcdAnnotation)
		w.wantCondition("vm", provision.ConditionDeleting, isTrue, "WaitingForEtcd", "")
		w.life.etcdTimeout = time.Hour
		w.pass("vm")
		w.wantCondition("vm", conditionEtcd, isFalse, etcdkube.ReasonGaveUp, "")
		w.down("vm")
	})
	outer.Run("AMachineThatNeverHadAVMDoesNotWait", func(t *testing.T) {
		w := outer.newWorld(t, "vsphere")
		spec := w.spec()
		spec.VSphere.Template = "ubunut"
		w.add("vm", spec)
		w.patch(w.kit("vm"), fmt.Sprintf(`{"metadata": {"labels": {%q: ""}}}`, clusterv1.MachineControlPlaneLabel))
		w.pass("vm")
		w.down("vm")
		w.wantNothing()
	})
}

// awaitEtcd runs passes until the etcd condition is as given. Until it is true, none may reach the platform.
func (w *world) awaitEtcd(status metav1.ConditionStatus, reason string) {
	w.Helper()
	requests := w.vcenter.Faults().Traffic().Requests
	eventually(w.T, func() error {
		result := w.pass("vm")
		c := meta.FindStatusCondition(w.get("vm").Status.Conditions, conditionEtcd)
		if c == nil || result.RequeueAfter == 0 || (c.Status != isTrue && w.vcenter.Faults().Traffic().Requests != requests) {
			w.Fatalf("the controller went on to the VM, or would not look again: %+v, %+v", c, result)
		}
		if c.Status != status || (reason != "" && c.Reason != reason) {
			return fmt.Errorf("got %+v, want %s %s", c, status, reason)
		}
		return nil
	})
}

// age makes the etcd condition older.
func (w *world) age(d time.Duration) {
	m := w.get("vm")
	c := meta.FindStatusCondition(m.Status.Conditions, conditionEtcd)
	c.LastTransitionTime.Time = c.LastTransitionTime.Add(-d)
	must(w.T, w.admin.Status().Update(w.Context(), m))
}

package rollout

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/progressive-helm/progressive-helm/internal/lists"
	"github.com/progressive-helm/progressive-helm/internal/readiness"
	"github.com/progressive-helm/progressive-helm/test/fixture"
)

func TestHowASoakEnds(t *testing.T) {
	restart := func(pod *corev1.Pod) { pod.Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}} }
	flap := func(pod *corev1.Pod) { pod.Status.Conditions[0].LastTransitionTime = metav1.NewTime(fixture.Now) }
	lose := func(pod *corev1.Pod) {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue})
	}
	for name, tc := range map[string]struct {
		// looks holds the pods every 10 s. Upset, if set, is done to the first pod from the second look on.
		length time.Duration
		looks  []string
		upset  func(*corev1.Pod)
		want   string
	}{
		"all is well":                    {20, []string{"NN", "NN", "NN"}, nil, "2 new pods still ready after 20s"},
		"a pod turns unready":            {20, []string{"NN", "Nn"}, nil, "pod app-1 turned unready during the 20s soak"},
		"it is ready again when seen":    {20, []string{"N", "N"}, flap, "pod app-0 turned unready during the 20s soak"},
		"it restarts":                    {20, []string{"N", "N"}, restart, "pod app-0 restarted during the 20s soak"},
		"it had crashed before the soak": {20, []string{"n", "n"}, restart, "pod app-0 restarted during the 20s soak"},
		"one of two is replaced":         {20, []string{"NN", "N.n", "N.n", "N.N"}, nil, "2 new pods still ready after 20s"},
		"the only one is replaced":       {20, []string{"N", ".n", ".N", ".N", ".N"}, nil, "1 new pod still ready after 20s"},
		"its node is lost":               {20, []string{"NN", "nN", "nN"}, lose, "1 new pod still ready after 20s"},
		"none is left":                   {20, []string{"N", "", ""}, nil, "0 new pods still ready after 20s"},
	} {
		s := soak{length: tc.length * time.Second, pods: map[types.UID]*soaking{}}
		for i, letters := range tc.looks {
			pods := fixture.Pods(letters)
			if i > 0 && tc.upset != nil {
				tc.upset(pods[0])
			}
			v := s.judge(lists.Filter(pods, readiness.Serving), lists.Filter(pods, readiness.Ailing), fixture.Now.Add(time.Duration(i)*10*time.Second))
			if i < len(tc.looks)-1 {
				assert.Equal(t, readiness.Progressing, v.State, "%s, at look %d", name, i)
			} else {
				assert.Equal(t, tc.want, v.Reason, name)
				assert.NotEqual(t, readiness.Progressing, v.State, name)
			}
		}
	}
}

func TestWhileGatesAreAskedOnlyAReadyPodCanFail(t *testing.T) {
	s, pods := soak{pods: map[types.UID]*soaking{}}, fixture.Pods("Nn")
	for _, restarted := range []int{1, 0} {
		assert.Equal(t, readiness.Ready, s.judge(pods[:1], pods[1:], fixture.Now).State)
		pods[restarted].Status.ContainerStatuses = []corev1.ContainerStatus{{RestartCount: 1}}
	}
	assert.Equal(t, "pod app-0 restarted while the gates were asked", s.judge(pods[:1], pods[1:], fixture.Now).Reason)
}

package action

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	fake "github.com/progressive-helm/progressive-helm/test/githubtest"
)

// asProgram makes the test binary the program itself.
const asProgram = "TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		os.Exit(Main())
	}
	m.Run()
}

func TestARunawayTemplateEndsTheStepInOrderAndWithoutWaitingForGitHub(t *testing.T) {
	j := newJob(t)
	j.write("chart/templates/a.yaml", `{{ range until 60 }}{{ repeat 1000000 "x" }}{{ end }}{{ range 1000000000000 }}{{ end }}`)
	j.Change(func(s *fake.State) { s.Trouble = fake.Hanging })
	step := j.Step(with{"command": "plan", "offline": "true", "release": "shop", "chart": "chart", "values": "a: 1", "report-timeout": "5m"})

	// Waiting for GitHub would take over 40 s.
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	self, err := os.Executable()
	require.NoError(t, err)
	program := exec.CommandContext(ctx, self)
	program.Env = append(os.Environ(), asProgram+"=1", "PROGRESSIVE_HELM_MAX_MEMORY=16Mi")
	for name, value := range step.Variables() {
		program.Env = append(program.Env, name+"="+value)
	}
	log, _ := program.CombinedOutput()
	require.Equal(t, 2, program.ProcessState.ExitCode(), "%s", log)

	const refusal = "rendering web 1.0.0 takes more than 16Mi of memory"
	assert.Contains(t, string(log), refusal)
	assert.Equal(t, refusal, step.Outputs()["cause-message"])
	scratch, _ := filepath.Glob(os.TempDir() + "/*")
	assert.Empty(t, scratch, "deferred calls, such as the unlock, have run")

	j.Change(func(s *fake.State) { s.Trouble = nil })
	assert.Zero(t, j.post(ran{Step: step}).code)
	assert.Contains(t, j.comment(), refusal)
}

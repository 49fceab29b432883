//go:build e2e

package action

// Docker: the project's image, and the way from a container to the tests' servers.

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/progressive-helm/progressive-helm/e2e/harness"
)

var buildImage = sync.OnceValues(func() (string, error) {
	name := fmt.Sprintf("progressive-helm-e2e:%d", os.Getpid())
	_, err := harness.ToolOutput(context.Background(), "docker", "build", "--quiet", harness.ImageLabel(), "--tag", name, "--build-arg", "VERSION="+shippedVersion, "..")
	return name, err
})

// newEnvWithImage builds the image before the parallel tests start, as the build takes every core.
func newEnvWithImage(t *testing.T) *harness.Env {
	_, err := buildImage()
	require.NoError(t, err)
	return harness.NewEnv(t)
}

// actionImage returns the name of the image that the Dockerfile builds.
func actionImage(e *harness.Env) string {
	name, err := buildImage()
	e.NoError(err)
	return name
}

var loopbackAddress = regexp.MustCompile(`127\.0\.0\.1:\d+`)

// fromContainer replaces the loopback addresses in a text with those that lead to the same
// servers from a container on kind's network.
func fromContainer(e *harness.Env, text string) string {
	text = strings.ReplaceAll(text, harness.RESTConfig.Host, "https://"+harness.Cluster.Name+"-control-plane:6443")
	return loopbackAddress.ReplaceAllStringFunc(text, func(address string) string {
		once, _ := relays.LoadOrStore(address, sync.OnceValues(func() (string, error) { return startRelay(address) }))
		relayed, err := once.(func() (string, error))()
		e.NoError(err)
		return relayed
	})
}

// relays has one start for each loopback address, so that a server keeps one address.
var relays sync.Map

// gateway is the address of Docker's host on kind's network.
var gateway = sync.OnceValues(func() (string, error) {
	gateways, err := harness.ToolOutput(context.Background(), "docker", "network", "inspect", "kind", "--format", "{{range .IPAM.Config}}{{.Gateway}} {{end}}")
	for gateway := range strings.FieldsSeq(gateways) {
		if ip, err := netip.ParseAddr(gateway); err == nil && ip.Is4() {
			return gateway, nil
		}
	}
	return "", fmt.Errorf("kind's network has no IPv4 gateway in %q: %w", gateways, err)
})

// startRelay passes connections to the gateway on to a loopback address, for as long as the tests run.
func startRelay(address string) (relayed string, err error) {
	ip, err := gateway()
	if err != nil {
		return "", err
	}
	listener, err := net.Listen("tcp", ip+":0")
	if err != nil {
		// Docker's host is a virtual machine, as with Docker Desktop, which has a name for our loopback.
		return strings.Replace(address, "127.0.0.1", "host.docker.internal", 1), nil
	}
	go func() {
		for {
			from, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(from, address)
		}
	}()
	return listener.Addr().String(), nil
}

func relay(from net.Conn, address string) {
	defer from.Close()
	to, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer to.Close()
		_, _ = io.Copy(to, from) // either end may hang up
	}()
	_, _ = io.Copy(from, to)
}

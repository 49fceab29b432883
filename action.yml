name: progressive-helm
description: Helm upgrades that test the first new pod, and roll back early
branding: {icon: anchor, color: blue}

runs:
  using: docker
  # A release names its published image here, by digest.
  image: Dockerfile
  post-entrypoint: /usr/local/bin/progressive-helm-post

# `make generate` writes the rest, from the program's flags.
inputs:
  command:
    description: "deploy, plan, status, test, promote, abort, rollback or uninstall"
    default: "deploy"
  release:
    description: "the release's name"
  chart:
    description: "a folder, an archive, a URL, an oci:// reference, or a chart's name in the repository input"
  chart-version:
    description: "the chart's version, or a range; the latest by default"
  repository:
    description: "URL of the chart's repository"
  value-files:
    description: "files or URLs with values, one a line"
  values:
    description: "values as YAML; they overrule value-files"
  secret-values:
    description: "values as YAML that are redacted in every report; they overrule values"
  kubeconfig:
    description: "a kubeconfig: its content, that in base64, or its path"
  registry-logins:
    description: "logins for chart registries, as HOST USER PASSWORD, one a line"
  check-paths:
    description: "paths that new pods must answer with 2xx, whatever the old ones do, one a line"
  token:
    description: "the token with which to report to GitHub; if empty, there is only the step's summary"
    default: "${{ github.token }}"
  comment:
    description: "keep one comment on the pull request for this release; needs pull-requests: write"
    default: "true"
  status:
    description: "set a commit status; needs statuses: write"
    default: "true"
  check:
    description: "make a check run; needs checks: write"
    default: "false"
  deployment:
    description: "record a GitHub deployment to the environment of this name; needs deployments: write"
  status-name:
    description: "the name of the status and the check run, if it is to be the same for every namespace"
  cluster-name:
    description: "a name for the cluster, to tell its comment and status from those of others"
  pull-request:
    description: "the number of the pull request to comment on, if not that of the event or the commit"
  commit:
    description: "the full SHA of the commit to report on, if not that of the event"
  report-timeout:
    description: "how long to wait for GitHub once the command has ended"
    default: "30s"
  allow-fork:
    description: "use a chart although this run has the repository's secrets and may be for a fork's pull request"
    default: "false"
  api-versions:
    description: "for plan: with --offline, more API versions for the chart to see as served (one a line)"
  burst-limit:
    description: "client-side default throttling limit"
  ca-file:
    description: "for deploy, plan: file of certificates to trust for the repository or registry"
  cert-file:
    description: "for deploy, plan: client certificate file for the repository or registry"
  color:
    description: "whether to use colour (auto, always, never; auto by default)"
  config:
    description: "for deploy, plan, rollback, status: file of progressive-helm's own settings, such as steps, checks, gates and annotations; not the chart's values (one a line)"
  create-namespace:
    description: "for deploy, plan: create the namespace if it is missing"
  deadline:
    description: "for deploy, promote, rollback: time limit for the whole command; a rollback after a failure may take longer; for plan, status, test: time limit for the whole command"
  debug:
    description: "enable verbose output"
  dependency-update:
    description: "for deploy, plan: fetch the chart's missing dependencies"
  description:
    description: "for deploy, plan, rollback, uninstall: description for the release's history"
  detailed-exitcode:
    description: "for plan: exit with 4 if a deploy would change anything"
  devel:
    description: "for deploy, plan: let the latest version be a pre-release"
  enable-dns:
    description: "for deploy, plan: let templates look up host names"
  final-test:
    description: "for deploy, plan: run the tests that match this glob only at the end (one a line)"
  full:
    description: "for promote: do not stop at later pauses; the other steps, the tests and the gates still run"
  hide-notes:
    description: "for deploy, plan: do not show the chart's notes"
  history-max:
    description: "for abort, deploy, plan, rollback: how many revisions to keep, or 0 for all (10 by default)"
  ignore-not-found:
    description: "for uninstall: succeed if there is no such release"
  insecure-skip-tls-verify:
    description: "for deploy, plan: do not check the certificate of the repository or registry"
  junit:
    description: "also write the report to this file as JUnit XML"
  keep-history:
    description: "for uninstall: keep the release's history, so that rollback can bring the release back"
  key-file:
    description: "for deploy, plan: client key file for the repository or registry"
  keyring:
    description: "for deploy, plan: file of public keys for --verify"
  kube-apiserver:
    description: "the address and the port for the Kubernetes API server"
  kube-as-group:
    description: "group to impersonate for the operation, this flag can be repeated to specify multiple groups (one a line)"
  kube-as-user:
    description: "username to impersonate for the operation"
  kube-ca-file:
    description: "the certificate authority file for the Kubernetes API server connection"
  kube-context:
    description: "name of the kubeconfig context to use"
  kube-insecure-skip-tls-verify:
    description: "if true, the Kubernetes API server's certificate will not be checked for validity. This will make your HTTPS connections insecure"
  kube-tls-server-name:
    description: "server name to use for Kubernetes API server certificate validation. If it is not provided, the hostname used to contact the server is used"
  kube-token:
    description: "bearer token used for authentication"
  kube-version:
    description: "for plan: with --offline, the version of Kubernetes to render for"
  labels:
    description: "for deploy, plan: labels for the release's record, as key=value; null removes one (one a line)"
  lock-timeout:
    description: "for abort, deploy, plan, promote, rollback, test, uninstall: how long to wait while progressive-helm or Helm is already working on the release (1m by default)"
  logs:
    description: "for test: show the logs of the tests that pass too"
  markdown:
    description: "also write the report to this file as Markdown"
  namespace:
    description: "namespace scope for this request"
  no-compare:
    description: "for deploy, plan: do not compare the answers of new and old pods to the same GET requests"
  no-hooks:
    description: "for abort, deploy, plan, rollback, uninstall: run no hooks; tests still run"
  no-shared-deps:
    description: "for deploy, plan: do not install or upgrade the chart's shared dependencies"
  no-tests:
    description: "for deploy, plan: run no tests"
  no-weights:
    description: "for deploy, plan: do not order subcharts by their weight values, as helm-spray does"
  offline:
    description: "for plan: use no cluster, and assume an upgrade of every workload"
  oidc-audience:
    description: "log in to the cluster with GitHub's OIDC token for this audience; the job needs the permission id-token: write"
  on-delete:
    description: "for deploy, plan, rollback, status: what to do about the old pods of a workload whose updateStrategy is OnDelete: leave them (skip), wait until someone deletes them (wait), or evict them (drive) (skip, wait, drive; skip by default)"
  on-failure:
    description: "for deploy, plan, rollback: whether to roll a failed release back, or to keep it as it is for debugging (rollback, keep; rollback by default); for promote: whether to roll a failed release back, or to keep it as it is for debugging (rollback, keep)"
  optional-deps:
    description: "for deploy, plan: which of the chart's optional shared dependencies (releases of their own that it needs) to deploy (all, none; none by default)"
  order-by:
    description: "for deploy, plan: deploy in waves, from the lowest value of this annotation to the highest"
  output:
    description: "form of the report on stdout; mermaid is the graph of the layers; with all but text, progress goes to stderr (text, json, yaml, mermaid, table; text by default)"
  overwrite-edits:
    description: "for deploy, plan, rollback: write over what someone edits with kubectl during the rollout, as Helm does, instead of stopping"
  parallel:
    description: "for deploy, plan: run the tests against each new pod of a step, and not only against one"
  pass-credentials:
    description: "for deploy, plan: send the password to any host that the repository points to"
  password:
    description: "for deploy, plan: password for the repository or registry"
  pause:
    description: "for promote: refuse unless the rollout is at the pause with this number, counted from 1"
  plain-http:
    description: "for deploy, plan: talk to the registry without TLS"
  post-renderer:
    description: "for deploy, plan: program or Helm 4 plugin that filters the rendered manifest"
  post-renderer-args:
    description: "for deploy, plan: an argument for the post-renderer (one a line)"
  qps:
    description: "queries per second used when communicating with the Kubernetes API, not including bursting"
  quiet:
    description: "show no progress, but only the warnings and the result"
  registry-config:
    description: "path to the registry config file"
  render-subchart-notes:
    description: "for deploy, plan: show the notes of subcharts too"
  report:
    description: "also write the report to this file as JSON"
  repository-cache:
    description: "path to the directory containing cached repository indexes"
  repository-config:
    description: "path to the file containing repository names and URLs"
  require-tests:
    description: "for deploy, plan: refuse a chart that has no test or check to run, and stop at a step whose tests cannot start"
  reset-then-reuse-values:
    description: "for deploy, plan: start from the chart's values and those that the previous revision was given"
  reset-values:
    description: "for deploy, plan: start from the chart's values, even if none are given"
  restart-on-config:
    description: "for deploy, plan: also replace, in steps, the pods whose ConfigMaps or Secrets change"
  reuse-values:
    description: "for deploy, plan: start from the previous revision's values"
  revision:
    description: "for abort: refuse unless this is the unfinished revision; for promote: refuse unless this is the paused revision; for rollback: the revision to go to"
  set:
    description: "for deploy, plan: set values, as key=value,key=value (one a line)"
  set-file:
    description: "for deploy, plan: set values to the content of files, as key=path (one a line)"
  set-json:
    description: "for deploy, plan: set values from JSON, as key=json (one a line)"
  set-literal:
    description: "for deploy, plan: set one string exactly as given, as key=value (one a line)"
  set-string:
    description: "for deploy, plan: set values that stay strings, as key=value (one a line)"
  skip-crds:
    description: "for deploy, plan: do not install the chart's crds/"
  skip-schema-validation:
    description: "for deploy, plan: do not check the values against the chart's schema"
  skip-test:
    description: "for deploy, plan, test: never run the tests whose name or template matches this glob (one a line)"
  spare-kept:
    description: "for abort: do not roll back the workloads annotated \"progressive-helm.io/on-failure: keep\""
  steps:
    description: "for deploy, plan: the steps, with commas between them: \"preview\" (a new pod with no traffic), a share of the requests (traffic:5%), a total of new pods (2 or 25%), a time to watch them (5m), or \"pause\" (wait for promote); 100% is implied at the end (preview,10% by default)"
  supersede:
    description: "for deploy, plan: if a rollout is paused, roll that back first instead of refusing to deploy"
  surge:
    description: "for deploy, plan: extra pods that a Deployment or DaemonSet may have once its steps have passed, in place of its maxSurge (N, N%)"
  take-ownership:
    description: "for deploy, plan: adopt objects that exist and are not the release's"
  test-retries:
    description: "for deploy, plan: how many times to run a failed test again; a test that then passes is reported as flaky (0 by default)"
  timeout:
    description: "for abort, deploy, plan, rollback, uninstall: how long one hook or test may take, and how long to wait for resources that make no progress (5m by default); for promote: how long one hook or test may take, and how long to wait for resources that make no progress; for test: how long one test may take; by default as in the paused deploy, or else 5m"
  unless-paused:
    description: "for abort: leave a paused rollout as it is"
  upgrade-shared:
    description: "for deploy, plan: upgrade shared dependencies to the newest version that the chart allows: all, or with --upgrade-shared=a,b only those"
  username:
    description: "for deploy, plan: user name for the repository or registry"
  verify:
    description: "for deploy, plan: check the chart's signature"
  watch:
    description: "for status: keep running, and print every change, until interrupted"

outputs:
  outcome:
    description: "how the command ended, such as deployed, rolled-back or refused"
  summary:
    description: "the verdict in one sentence"
  revision:
    description: "the release's latest revision, or 0"
  previous-revision:
    description: "the revision that the command started from, or 0"
  changed:
    description: "true if the command set out to change any object, or a plan would"
  cause:
    description: "the code of a failure's cause, such as test-failed; empty if nothing failed"
  cause-message:
    description: "that cause in words"
  url:
    description: "the address of the deployed release's Ingress, HTTPRoute or load balancer, if any"
  notes:
    description: "the chart's notes"
  report:
    description: "the path of the whole report, as JSON"

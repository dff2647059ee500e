# For Helm 3: `helm keep-fields upgrade ...` is `helm upgrade ...` with `crdplan post-render` as its post-renderer.
# Helm gives a plugin its --kubeconfig and --kube-context in variables, so crdplan reads the same cluster.
name: keep-fields
version: 0.2.0
usage: run a Helm command with crdplan's additions kept in the CRDs
description: Runs a Helm command with `crdplan post-render` as its post-renderer. crdplan must be on the PATH.
# Helm before 3.18 refuses a plugin that has `args`.
command: $HELM_BIN --post-renderer=crdplan --post-renderer-args=post-render

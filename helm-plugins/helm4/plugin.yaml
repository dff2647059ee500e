# For Helm 4: `helm upgrade ... --post-renderer crdplan` keeps crdplan's additions in the CRDs.
# crdplan must be on the PATH.
apiVersion: v1
type: postrenderer/v1
name: crdplan
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: crdplan
      args: [post-render]

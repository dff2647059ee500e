- id: crdplan-fix
  name: crdplan fix
  description: Converts Kubernetes manifests to new CRDs. Give --to, and --rules if there are any, as args.
  language: rust
  # A patch is known as one only from its kustomization, so the whole repository is read.
  entry: crdplan fix .
  pass_filenames: false
  files: '(\.(ya?ml|json)|Kustomization)$'

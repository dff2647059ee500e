apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: hoists, namespace: argocd}
spec:
  project: default
  destination: {server: "https://kubernetes.default.svc", namespace: hoists}
  source: {repoURL: "https://git.example.com/hoists.git", path: deploy, plugin: {name: hoists}}

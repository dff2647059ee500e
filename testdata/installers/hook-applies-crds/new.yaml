---
# Source: kilns/crds/kiln.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kilns.kilns.example.com
spec:
  group: kilns.example.com
  scope: Namespaced
  names:
    kind: Kiln
    listKind: KilnList
    plural: kilns
    singular: kiln
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              glaze:
                type: string

---
# Source: kilns/templates/settings.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: kiln-settings
data:
  release: '2'
---
# Source: kilns/templates/upgrade-job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: upgrade
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
      - {name: apply, image: kubectl, args: [apply, --server-side, -f, /crds]}

apiVersion: crdplan/v3
kind: Plan
checksum: 40a81ca816adcf32c0a325a68199ecabe6f1389b7eeea05d7b8e6aa53e76be8a
verdict: safe-with-plan
kubernetesVersion: "1.34"
cluster: null
showsValues: false
identity:
  file: testdata/stored-version-dropped/new.yaml
steps:
- id: backup/kilns.kilns.example.com
  action: backup
  crd: kilns.kilns.example.com
  what: Save the values at risk in the cluster, and the CRD and its objects on this machine.
  why: A value that a new schema prunes can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd kilns.kilns.example.com -o json && kubectl get kilns.v1.kilns.example.com -A -o json --show-managed-fields) > kilns.kilns.example.com.json
- id: upgrade-operator
  action: upgrade-operator
  crd: null
  what: Upgrade the operator, without letting its installer touch the CRDs.
  why: "The rest would break the old operator, or needs the new one: Kiln stops serving v1alpha1."
  precondition: The CRDs serve both the old operator and the new.
  undo: A rollback of the whole plan stops for you to downgrade it.
- id: rewrite/kilns.kilns.example.com
  action: rewrite
  keepManagersOf:
  - v1
  crd: kilns.kilns.example.com
  what: Rewrite every object, so that etcd holds it as v1, and repair its managedFields.
  why: An object stays in its old version in etcd until it is written.
  precondition: The server stores that version, and the write prunes nothing.
  undo: A rollback of the whole plan migrates them to the old storage version again.
  kubectl: "kubectl get kilns.v1.kilns.example.com -A -o json --show-managed-fields | kubectl replace -f -  # does not repair managedFields"
- id: rewrite/owner-references
  action: rewrite
  owners:
  - group: kilns.example.com
    kind: Kiln
    versions:
    - v1
  crd: null
  what: Repair ownerReferences, in objects of every kind, that name a version of Kiln that will not be served.
  why: The garbage collector cannot find an owner through a version that is not served.
  precondition: The versions that stay are served.
  undo: A rollback of the whole plan changes any that the old CRDs do not serve.
- id: trim-stored-versions/kilns.kilns.example.com
  action: trim-stored-versions
  version: v1
  crd: kilns.kilns.example.com
  what: Set status.storedVersions to [v1].
  why: The server refuses to remove a version that is still listed.
  precondition: The rewrite reached every object, and the CRD has not changed since it began.
  undo: Switching storage back lists the old version again.
  kubectl: kubectl patch crd kilns.kilns.example.com --subresource status --type merge -p '{"status":{"storedVersions":["v1"]}}'
- id: install/kilns.kilns.example.com
  action: install
  crd: kilns.kilns.example.com
  what: Install the new CRD.
  why: All stored objects are now compatible with the target CRD.
  precondition: Every object, simulated again, keeps its values and stays writable.
  undo: A rollback of the whole plan puts the old CRD back. One that is new stays.
  kubectl: crdplan report PLAN --body install/kilns.kilns.example.com | kubectl apply --server-side --force-conflicts -f -
- id: verify/kilns.kilns.example.com
  action: verify
  crd: kilns.kilns.example.com
  what: Compare every object with the backup and the prediction.
  why: The plan was proved in a simulation; this checks the cluster.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
findings:
- check: stored-version-dropped
  severity: error
  harm: refused
  crd: kilns.kilns.example.com
  version: v1alpha1
  path: null
  count: 2
  examples:
  - namespace: default
    name: recent
  - namespace: default
    name: veteran
  consequence: The server would refuse the new CRD, because objects may still be stored as v1alpha1.
  evidence: status.storedVersions lists v1alpha1, and the new CRD lacks it.
  remedy: The plan runs a storage version migration, then trims status.storedVersions.
  handledBy: plan
  decision: false
  step: rewrite/kilns.kilns.example.com
  location:
    file: testdata/stored-version-dropped/new.yaml
    line: 1
- check: version-unserved
  severity: warning
  harm: cut-off
  crd: kilns.kilns.example.com
  version: v1alpha1
  path: null
  count: 2
  examples:
  - namespace: default
    name: recent
  - namespace: default
    name: veteran
  consequence: Clients that use v1alpha1 would get 404.
  evidence: The new CRD does not serve it. These objects have no managedFields, so their clients are unknown.
  remedy: Update any manifests and scripts that use v1alpha1, which the plan serves until the operator is upgraded.
  handledBy: user
  decision: false
  step: upgrade-operator
  location:
    file: testdata/stored-version-dropped/new.yaml
    line: 1
- check: values-unseen
  severity: note
  crd: kilns.kilns.example.com
  version: null
  path: null
  count: 2
  examples:
  - namespace: default
    name: recent
  - namespace: default
    name: veteran
  consequence: It is unknown which versions these objects' managedFields name.
  evidence: "The input has no managedFields: kubectl leaves them out without --show-managed-fields."
  remedy: The plan repairs them wherever they could name a version that is removed.
  handledBy: plan
  decision: false
  step: rewrite/kilns.kilns.example.com
  location:
    file: testdata/stored-version-dropped/new.yaml
    line: 1
releases: []
crds:
- name: kilns.kilns.example.com
  change: changed
  storedVersions:
  - v1alpha1
  - v1
  objects: 2
  graph:
    nodes:
    - release: installed
      version: v1alpha1
      served: true
      storage: false
      stored: true
    - release: installed
      version: v1
      served: true
      storage: true
      stored: true
    - release: target
      version: v1
      served: true
      storage: true
      stored: false
    edges:
    - from: 0
      to: 1
      by: none
      onRoute: true
    - from: 1
      to: 2
      by: unchanged
      onRoute: true
bodies:
  install/kilns.kilns.example.com:
    from: installed/kilns.kilns.example.com
    patch:
    - op: copy
      from: /spec/versions/1
      path: /spec/versions/0
    - op: remove
      path: /spec/versions/2
    - op: remove
      path: /spec/versions/1
  installed/kilns.kilns.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: kilns.kilns.example.com
    spec:
      conversion:
        strategy: None
      group: kilns.example.com
      names:
        kind: Kiln
        listKind: KilnList
        plural: kilns
        singular: kiln
      scope: Namespaced
      versions:
      - name: v1alpha1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  celsius:
                    type: integer
                type: object
            type: object
        served: true
        storage: false
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  celsius:
                    type: integer
                type: object
            type: object
        served: true
        storage: true

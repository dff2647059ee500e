apiVersion: crdplan/v3
kind: Plan
checksum: 04a50e6a5e3f6a670162706f858b917df81a164dd7e238a4cdb039986c85b3e8
verdict: safe-with-plan
kubernetesVersion: "1.34"
cluster: null
showsValues: false
identity:
  file: testdata/new-version-without-conversion/new.yaml
steps:
- id: backup/clocks.clocks.example.com
  action: backup
  crd: clocks.clocks.example.com
  what: Save the values at risk in the cluster, and the CRD and its objects on this machine.
  why: A value that a new schema prunes can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd clocks.clocks.example.com -o json && kubectl get clocks.v1alpha1.clocks.example.com -A -o json --show-managed-fields) > clocks.clocks.example.com.json
- id: bridge/clocks.clocks.example.com
  action: bridge
  crd: clocks.clocks.example.com
  what: Install a temporary CRD that holds old and new fields, serves v1alpha1 and v1, and still stores v1alpha1.
  why: No value is pruned under it, whichever operator writes.
  precondition: Every object, simulated again, keeps its values under it.
  undo: A rollback of the whole plan puts the old CRD back.
  kubectl: crdplan report PLAN --body bridge/clocks.clocks.example.com | kubectl apply --server-side --force-conflicts -f -
- id: transform/clocks.clocks.example.com
  action: transform
  stage: expand
  rules:
  - move:
      from: spec.chime
      to: spec.sound.chime
  crd: clocks.clocks.example.com
  what: Apply the rules (move spec.chime to spec.sound.chime), and leave the old fields in place.
  why: The new operator needs the new fields, and the old one still reads the old.
  precondition: The CRD is as the plan expects.
  undo: A rollback of the whole plan restores the values from the backup.
- id: upgrade-operator
  action: upgrade-operator
  crd: null
  what: Upgrade the operator, without letting its installer touch the CRDs.
  why: "The rest would break the old operator, or needs the new one: Clock has a field that moves."
  precondition: The CRDs serve both the old operator and the new.
  undo: A rollback of the whole plan stops for you to downgrade it.
- id: transform-2/clocks.clocks.example.com
  action: transform
  stage: contract
  rules:
  - move:
      from: spec.chime
      to: spec.sound.chime
  crd: clocks.clocks.example.com
  what: Apply the rules (move spec.chime to spec.sound.chime) for good.
  why: The old operator is gone, so the old fields can go too.
  precondition: The CRD is as the plan expects.
  undo: A rollback of the whole plan restores the values from the backup.
- id: switch-storage/clocks.clocks.example.com
  action: switch-storage
  version: v1
  crd: clocks.clocks.example.com
  what: Make v1 the storage version, and wait until the server stores it.
  why: Writes are stored in the storage version, whichever one they come through.
  precondition: Every object, simulated again, keeps its values under it.
  undo: A rollback of the whole plan moves storage back and rewrites the objects.
  kubectl: kubectl patch crd clocks.clocks.example.com --type json -p '[{"op":"replace","path":"/spec/versions/0/storage","value":false},{"op":"replace","path":"/spec/versions/1/storage","value":true}]'
- id: rewrite/clocks.clocks.example.com
  action: rewrite
  keepManagersOf:
  - v1alpha1
  - v1
  crd: clocks.clocks.example.com
  what: Rewrite every object, so that etcd holds it as v1, and repair its managedFields.
  why: An object stays in its old version in etcd until it is written.
  precondition: The server stores that version, and the write prunes nothing.
  undo: A rollback of the whole plan migrates them to the old storage version again.
  kubectl: "kubectl get clocks.v1.clocks.example.com -A -o json --show-managed-fields | kubectl replace -f -  # does not repair managedFields"
- id: trim-stored-versions/clocks.clocks.example.com
  action: trim-stored-versions
  version: v1
  crd: clocks.clocks.example.com
  what: Set status.storedVersions to [v1].
  why: The server refuses to remove a version that is still listed.
  precondition: The rewrite reached every object, and the CRD has not changed since it began.
  undo: Switching storage back lists the old version again.
  kubectl: kubectl patch crd clocks.clocks.example.com --subresource status --type merge -p '{"status":{"storedVersions":["v1"]}}'
- id: install/clocks.clocks.example.com
  action: install
  crd: clocks.clocks.example.com
  what: Install the new CRD, with the additions that keep values in use.
  why: All stored objects are now compatible with the target CRD.
  precondition: Every object, simulated again, keeps its values and stays writable.
  undo: A rollback of the whole plan puts the old CRD back. One that is new stays.
  kubectl: crdplan report PLAN --body install/clocks.clocks.example.com | kubectl apply --server-side --force-conflicts -f -
- id: verify/clocks.clocks.example.com
  action: verify
  crd: clocks.clocks.example.com
  what: Compare every object with the backup and the prediction.
  why: The plan was proved in a simulation; this checks the cluster.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
- id: guard
  action: guard
  crds:
  - clocks.clocks.example.com
  crd: null
  what: Install an admission policy that refuses to remove the additions to 1 CRD.
  why: A plain upgrade or a sync would remove the additions, and each object's next write would erase the values that they keep.
  precondition: The cluster has ValidatingAdmissionPolicy.
  undo: A rollback of the whole plan removes it.
  kubectl: crdplan report PLAN --format policy | kubectl apply -f -
findings:
- check: field-pruned
  severity: error
  harm: lost
  crd: clocks.clocks.example.com
  version: v1
  path: spec.chime
  count: 1
  examples:
  - namespace: default
    name: tower
  consequence: Values at spec.chime would not show in v1, and would be lost at each object's next write, which stores it as v1.
  evidence: v1 does not declare this field. It may have become spec.sound.chime.
  remedy: "A rule decides: move spec.chime to spec.sound.chime."
  handledBy: plan
  decision: false
  step: transform/clocks.clocks.example.com
  location:
    file: testdata/new-version-without-conversion/new.yaml
    line: 37
- check: schema-changed
  severity: note
  crd: clocks.clocks.example.com
  version: v1
  path: null
  count: 0
  examples: []
  consequence: "The schema changes: 1 field added, 1 field removed."
  evidence: The installed v1alpha1 was compared with the new v1.
  remedy: Nothing. A change that affects a stored object has a finding of its own.
  decision: false
  location:
    file: testdata/new-version-without-conversion/new.yaml
    line: 28
- check: storage-migration-pending
  severity: note
  crd: clocks.clocks.example.com
  version: v1
  path: null
  count: 2
  examples:
  - namespace: default
    name: silent
  - namespace: default
    name: tower
  consequence: Objects may stay stored as v1alpha1 until each is written again.
  evidence: The storage version of the new CRD is v1.
  remedy: The plan migrates them all to v1.
  handledBy: plan
  decision: false
  step: rewrite/clocks.clocks.example.com
  location:
    file: testdata/new-version-without-conversion/new.yaml
    line: 28
- check: values-unseen
  severity: note
  crd: clocks.clocks.example.com
  version: null
  path: null
  count: 2
  examples:
  - namespace: default
    name: silent
  - namespace: default
    name: tower
  consequence: It is unknown which versions these objects' managedFields name.
  evidence: "The input has no managedFields: kubectl leaves them out without --show-managed-fields."
  remedy: The plan repairs them wherever they could name a version that is removed.
  handledBy: plan
  decision: false
  step: rewrite/clocks.clocks.example.com
  location:
    file: testdata/new-version-without-conversion/new.yaml
    line: 1
releases: []
crds:
- name: clocks.clocks.example.com
  change: changed
  storedVersions:
  - v1alpha1
  objects: 2
  savedBytes: 135
  graph:
    nodes:
    - release: installed
      version: v1alpha1
      served: true
      storage: true
      stored: true
    - release: target
      version: v1alpha1
      served: true
      storage: false
      stored: false
    - release: target
      version: v1
      served: true
      storage: true
      stored: false
    edges:
    - from: 1
      to: 2
      by: none
      onRoute: true
    - from: 0
      to: 1
      by: unchanged
      onRoute: true
  additions:
  - version: v1alpha1
    versionIndex: 0
    path: spec
    kind: marker
    patch:
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-preserve-unknown-fields
      value: true
    fields:
    - sound
  samples:
  - namespace: default
    name: tower
    fields:
    - path: spec.chime
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: moved
        to: spec.sound.chime
bodies:
  bridge/clocks.clocks.example.com:
    from: installed/clocks.clocks.example.com
    patch:
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/sound
      value:
        properties:
          chime:
            type: string
        type: object
        x-kubernetes-preserve-unknown-fields: true
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-preserve-unknown-fields
      value: true
    - op: copy
      from: /spec/versions/0
      path: /spec/versions/1
    - op: replace
      path: /spec/versions/1/name
      value: v1
    - op: replace
      path: /spec/versions/1/storage
      value: false
  install/clocks.clocks.example.com:
    from: bridge/clocks.clocks.example.com
    patch:
    - op: add
      path: /metadata/annotations
      value:
        crdplan.io/additions-v1: "{\"kept\":[{\"fields\":[\"sound\"],\"kind\":\"marker\",\"path\":\"spec\",\"version\":\"v1alpha1\"}],\"target\":\"21bb51114316\"}"
    - op: remove
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/sound
    - op: replace
      path: /spec/versions/0/storage
      value: false
    - op: remove
      path: /spec/versions/1/schema/openAPIV3Schema/properties/spec/x-kubernetes-preserve-unknown-fields
    - op: remove
      path: /spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/chime
    - op: remove
      path: /spec/versions/1/schema/openAPIV3Schema/properties/spec/properties/sound/x-kubernetes-preserve-unknown-fields
    - op: replace
      path: /spec/versions/1/storage
      value: true
  installed/clocks.clocks.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: clocks.clocks.example.com
    spec:
      conversion:
        strategy: None
      group: clocks.example.com
      names:
        kind: Clock
        listKind: ClockList
        plural: clocks
        singular: clock
      scope: Namespaced
      versions:
      - name: v1alpha1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  chime:
                    type: string
                  face:
                    type: string
                type: object
            type: object
        served: true
        storage: true

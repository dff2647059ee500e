apiVersion: crdplan/v2
kind: Plan
checksum: 7e5b9a5e1ccbba579e0978c52aff342a53ad00f5f880ae00759baaa9e895e533
verdict: safe-with-plan
kubernetesVersion: "1.34"
cluster: null
showsValues: false
identity:
  file: new.json
steps:
- id: backup/buses.released.example.com
  action: backup
  crd: buses.released.example.com
  what: Save the CRD and its objects to this machine.
  why: A value that a new schema prunes can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd buses.released.example.com -o json && kubectl get buses.v1beta1.released.example.com -A -o json --show-managed-fields) > buses.released.example.com.json
- id: bridge/buses.released.example.com
  action: bridge
  crd: buses.released.example.com
  what: Install a temporary CRD that holds old and new fields, serves v1beta1 and v1, and still stores v1beta1.
  why: No value is pruned under it, whichever operator writes.
  precondition: Every object, simulated again, keeps its values under it.
  undo: A rollback of the whole plan puts the old CRD back.
  kubectl: crdplan report PLAN --body bridge/buses.released.example.com | kubectl apply --server-side --force-conflicts -f -
- id: transform/buses.released.example.com
  action: transform
  stage: expand
  rules:
  - move:
      from: spec.depot
      to: spec.garage
  - drop:
      path: spec.conductor
  - map:
      path: spec.size
      values:
        big: large
  crd: buses.released.example.com
  what: Apply the rules (move spec.depot to spec.garage, drop spec.conductor and map spec.size), and leave the old fields in place.
  why: The new operator needs the new fields, and the old one still reads the old.
  precondition: The CRD is as the plan expects.
  undo: A rollback of the whole plan restores the values from the backup.
- id: upgrade-operator
  action: upgrade-operator
  crd: null
  what: Upgrade the operator, without letting its installer touch the CRDs.
  why: "The rest would break the old operator, or needs the new one: Bus stops serving v1beta1."
  precondition: The CRDs serve both the old operator and the new.
  undo: A rollback of the whole plan stops for you to downgrade it.
- id: transform-2/buses.released.example.com
  action: transform
  stage: contract
  rules:
  - move:
      from: spec.depot
      to: spec.garage
  - drop:
      path: spec.conductor
  - map:
      path: spec.size
      values:
        big: large
  crd: buses.released.example.com
  what: Apply the rules (move spec.depot to spec.garage, drop spec.conductor and map spec.size) for good.
  why: The old operator is gone, so the old fields can go too.
  precondition: The CRD is as the plan expects.
  undo: A rollback of the whole plan restores the values from the backup.
- id: switch-storage/buses.released.example.com
  action: switch-storage
  version: v1
  crd: buses.released.example.com
  what: Make v1 the storage version, and wait until the server stores it.
  why: Writes are stored in the storage version, whichever one they come through.
  precondition: Every object, simulated again, keeps its values under it.
  undo: A rollback of the whole plan moves storage back and rewrites the objects.
  kubectl: kubectl patch crd buses.released.example.com --type json -p '[{"op":"replace","path":"/spec/versions/0/storage","value":false},{"op":"replace","path":"/spec/versions/1/storage","value":true}]'
- id: rewrite/buses.released.example.com
  action: rewrite
  keepManagersOf:
  - v1
  crd: buses.released.example.com
  what: Rewrite every object, so that etcd holds it as v1, and repair its managedFields.
  why: An object stays in its old version in etcd until it is written.
  precondition: The server stores that version, and the write prunes nothing.
  undo: A rollback of the whole plan migrates them to the old storage version again.
  kubectl: "kubectl get buses.v1.released.example.com -A -o json --show-managed-fields | kubectl replace -f -  # does not repair managedFields"
- id: rewrite/owner-references
  action: rewrite
  owners:
  - group: released.example.com
    kind: Bus
    versions:
    - v1
  crd: null
  what: Repair ownerReferences, in objects of every kind, that name a version of Bus that will not be served.
  why: The garbage collector cannot find an owner through a version that is not served.
  precondition: The versions that stay are served.
  undo: A rollback of the whole plan changes any that the old CRDs do not serve.
- id: trim-stored-versions/buses.released.example.com
  action: trim-stored-versions
  version: v1
  crd: buses.released.example.com
  what: Set status.storedVersions to [v1].
  why: The server refuses to remove a version that is still listed.
  precondition: The rewrite reached every object, and the CRD has not changed since it began.
  undo: Switching storage back lists the old version again.
  kubectl: kubectl patch crd buses.released.example.com --subresource status --type merge -p '{"status":{"storedVersions":["v1"]}}'
- id: install/buses.released.example.com
  action: install
  crd: buses.released.example.com
  what: Install the new CRD, with the additions that keep values in use.
  why: All stored objects are now compatible with the target CRD.
  precondition: Every object, simulated again, keeps its values and stays writable.
  undo: A rollback of the whole plan puts the old CRD back. One that is new stays.
  kubectl: crdplan report PLAN --body install/buses.released.example.com | kubectl apply --server-side --force-conflicts -f -
- id: verify/buses.released.example.com
  action: verify
  crd: buses.released.example.com
  what: Compare every object with the backup and the prediction.
  why: The plan was proved in a simulation; this checks the cluster.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
findings:
- check: field-pruned
  severity: error
  crd: buses.released.example.com
  version: v1
  path: spec.bell
  count: 2
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: untouched
  consequence: Values at spec.bell would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "The plan keeps them, with a preserve-unknown-fields marker on spec. The new operator may ignore them: a rule can move or drop them instead."
  decision: false
  step: bridge/buses.released.example.com
  suggestions:
  - "{crd: buses.released.example.com, drop: {path: spec.bell}}"
  location:
    file: new.json
    line: 28
- check: field-pruned
  severity: error
  crd: buses.released.example.com
  version: v1
  path: spec.conductor
  count: 2
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: untouched
  consequence: Values at spec.conductor would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: drop spec.conductor."
  decision: false
  step: transform/buses.released.example.com
  location:
    file: new.json
    line: 28
- check: field-pruned
  severity: error
  crd: buses.released.example.com
  version: v1
  path: spec.depot
  count: 2
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: untouched
  consequence: Values at spec.depot would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: move spec.depot to spec.garage."
  decision: false
  step: transform/buses.released.example.com
  location:
    file: new.json
    line: 28
- check: stored-version-dropped
  severity: error
  crd: buses.released.example.com
  version: v1beta1
  path: null
  count: 2
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: untouched
  consequence: The server would refuse the new CRD, because objects may still be stored as v1beta1.
  evidence: status.storedVersions lists v1beta1, and the new CRD lacks it.
  remedy: The plan runs a storage version migration, then trims status.storedVersions.
  decision: false
  step: rewrite/buses.released.example.com
  location:
    file: new.json
    line: 4
- check: managed-fields-stale
  severity: warning
  crd: buses.released.example.com
  version: v1beta1
  path: null
  count: 2
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: untouched
  consequence: Server-side apply of these objects would fail, and any other write would erase their field ownership.
  evidence: Their managedFields name v1beta1, which the new CRD lacks.
  remedy: The plan changes those entries to the version that stays.
  decision: false
  step: rewrite/buses.released.example.com
  location:
    file: new.json
    line: 4
- check: version-in-use
  severity: warning
  crd: buses.released.example.com
  version: v1beta1
  path: null
  count: 2
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: untouched
  consequence: The field manager loader would get 404 for v1beta1, which the new CRD does not serve.
  evidence: managedFields shows writes of these objects through v1beta1 by loader.
  remedy: Change apiVersion to released.example.com/v1 in the manifests of these objects, at the latest when the operator is upgraded. The plan serves v1beta1 until then.
  decision: false
  step: upgrade-operator
  location:
    file: new.json
    line: 4
- check: schema-changed
  severity: note
  crd: buses.released.example.com
  version: v1
  path: null
  count: 0
  examples: []
  consequence: "The schema changes: 1 field added, 3 fields removed."
  evidence: The installed v1beta1 was compared with the new v1.
  remedy: Nothing. A change that affects a stored object has a finding of its own.
  decision: false
  location:
    file: new.json
    line: 18
- check: version-unserved
  severity: note
  crd: buses.released.example.com
  version: v1beta1
  path: null
  count: 0
  examples: []
  consequence: Clients that use v1beta1 would get 404.
  evidence: The new CRD does not serve it. Readers leave no trace, and version-in-use names any writer.
  remedy: The plan goes on serving it until the operator is upgraded. Update manifests and scripts at that point.
  decision: false
  step: upgrade-operator
  location:
    file: new.json
    line: 4
releases: []
crds:
- name: buses.released.example.com
  change: changed
  storedVersions:
  - v1beta1
  objects: 2
  graph:
    nodes:
    - release: installed
      version: v1beta1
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
      by: bridge
      onRoute: true
  additions:
  - version: v1
    versionIndex: 0
    path: spec
    kind: marker
    patch:
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/x-kubernetes-preserve-unknown-fields
      value: true
    fields:
    - bell
  samples:
  - namespace: default
    name: edited
    changes:
    - path: spec.bell
      effect: pruned
      type: string
    - path: spec.conductor
      effect: pruned
      type: string
    - path: spec.depot
      effect: pruned
      type: string
    fields:
    - path: spec.depot
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: moved
        to: spec.garage
    - path: spec.conductor
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: absent
    - path: spec.size
      before:
        state: holds
        type: string
      afterPlainApply:
        state: unchanged
      afterPlan:
        state: holds
        type: string
    - path: spec.bell
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: unchanged
  - namespace: default
    name: untouched
    changes:
    - path: spec.bell
      effect: pruned
      type: string
    - path: spec.conductor
      effect: pruned
      type: string
    - path: spec.depot
      effect: pruned
      type: string
    fields:
    - path: spec.depot
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: moved
        to: spec.garage
    - path: spec.conductor
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: absent
    - path: spec.size
      before:
        state: holds
        type: string
      afterPlainApply:
        state: unchanged
      afterPlan:
        state: holds
        type: string
    - path: spec.bell
      before:
        state: holds
        type: string
      afterPlainApply:
        state: absent
      afterPlan:
        state: unchanged
bodies:
  bridge/buses.released.example.com:
    from: installed/buses.released.example.com
    patch:
    - op: add
      path: /spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/garage
      value:
        type: string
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
  install/buses.released.example.com:
    from: bridge/buses.released.example.com
    patch:
    - op: add
      path: /metadata/annotations
      value:
        crdplan.io/additions-v1: "{\"kept\":[{\"fields\":[\"bell\"],\"kind\":\"marker\",\"path\":\"spec\",\"version\":\"v1\"}],\"target\":\"76a7404f7908\"}"
    - op: replace
      path: /spec/versions
      value:
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  garage:
                    type: string
                  size:
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        served: true
        storage: true
  installed/buses.released.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: buses.released.example.com
    spec:
      conversion:
        strategy: None
      group: released.example.com
      names:
        kind: Bus
        listKind: BusList
        plural: buses
        singular: bus
      scope: Namespaced
      versions:
      - name: v1beta1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  bell:
                    type: string
                  conductor:
                    type: string
                  depot:
                    type: string
                  size:
                    type: string
                type: object
            type: object
        served: true
        storage: true

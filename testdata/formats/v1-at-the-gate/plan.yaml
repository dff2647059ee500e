apiVersion: crdplan/v1
kind: Plan
checksum: 16d3c9a86a4fa866c137313ff360472e0d7be1573f0e9d5de173bf51665563a3
verdict: safe-with-plan
kubernetesVersion: "1.34"
cluster: null
showsValues: false
steps:
- id: backup/buses.gate.example.com
  action: backup
  crd: buses.gate.example.com
  what: Save the CRD and its objects to this machine.
  why: A value that a new schema hides can no longer be read, so this comes before any change.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
  kubectl: (kubectl get crd buses.gate.example.com -o json && kubectl get buses.v1alpha1.gate.example.com -A -o json --show-managed-fields) > buses.gate.example.com.json
- id: bridge/buses.gate.example.com
  action: bridge
  crd: buses.gate.example.com
  what: Install a temporary CRD that holds old and new fields, serves v1alpha1 and v1, and still stores v1alpha1.
  why: No value is pruned under it, whichever operator writes.
  precondition: Every object, simulated again, keeps its values under it.
  undo: "`crdplan rollback` puts the old CRD back."
  kubectl: crdplan report PLAN --body bridge/buses.gate.example.com | kubectl apply --server-side --force-conflicts -f -
- id: transform/buses.gate.example.com
  action: transform
  stage: expand
  rules:
  - move:
      from: spec.depot
      to: spec.garage
  - move:
      from: spec.stops[].wait
      to: spec.stops[].dwell
  - move:
      from: status.cloudId
      to: status.providerId
  - drop:
      path: spec.conductor
  crd: buses.gate.example.com
  what: Apply the rules (move spec.depot to spec.garage, move spec.stops[].wait to spec.stops[].dwell, move status.cloudId to status.providerId and drop spec.conductor), and leave the old fields in place.
  why: The new operator needs the new fields, and the old one still reads the old.
  precondition: The CRD is as the plan expects.
  undo: "`crdplan rollback` restores the values from the backup."
- id: upgrade-operator
  action: upgrade-operator
  crd: null
  what: Upgrade the operator, without letting its installer touch the CRDs.
  why: "The rest would break the old operator, or needs the new one: Bus stops serving v1alpha1."
  precondition: The CRDs serve both the old operator and the new.
  undo: "`crdplan rollback` stops for you to downgrade it."
- id: transform-2/buses.gate.example.com
  action: transform
  stage: contract
  rules:
  - move:
      from: spec.depot
      to: spec.garage
  - move:
      from: spec.stops[].wait
      to: spec.stops[].dwell
  - move:
      from: status.cloudId
      to: status.providerId
  - drop:
      path: spec.conductor
  crd: buses.gate.example.com
  what: Apply the rules (move spec.depot to spec.garage, move spec.stops[].wait to spec.stops[].dwell, move status.cloudId to status.providerId and drop spec.conductor) for good.
  why: The old operator is gone, so the old fields can go too.
  precondition: The CRD is as the plan expects.
  undo: "`crdplan rollback` restores the values from the backup."
- id: switch-storage/buses.gate.example.com
  action: switch-storage
  version: v1
  crd: buses.gate.example.com
  what: Make v1 the storage version, and wait until the server stores it.
  why: Writes are stored in the storage version, whichever one they come through.
  precondition: Every object, simulated again, keeps its values under it.
  undo: "`crdplan rollback` moves storage back and rewrites the objects."
  kubectl: kubectl patch crd buses.gate.example.com --type json -p '[{"op":"replace","path":"/spec/versions/0/storage","value":false},{"op":"replace","path":"/spec/versions/1/storage","value":true}]'
- id: rewrite/buses.gate.example.com
  action: rewrite
  keepManagersOf:
  - v1
  crd: buses.gate.example.com
  what: Store every object anew as v1, and repair its managedFields.
  why: An object stays in its old version until it is written.
  precondition: The server stores that version, and the write prunes nothing.
  undo: "`crdplan rollback` stores them in the old version again."
  kubectl: "kubectl get buses.v1.gate.example.com -A -o json --show-managed-fields | kubectl replace -f -  # does not repair managedFields"
- id: rewrite/owner-references
  action: rewrite
  owners:
  - group: gate.example.com
    kind: Bus
    versions:
    - v1
  crd: null
  what: Repair ownerReferences, in objects of every kind, that name a departing version of Bus.
  why: The garbage collector cannot find an owner through a version that is not served.
  precondition: The versions that stay are served.
  undo: "`crdplan rollback` changes any that the old CRDs do not serve."
- id: trim-stored-versions/buses.gate.example.com
  action: trim-stored-versions
  version: v1
  crd: buses.gate.example.com
  what: Set status.storedVersions to [v1].
  why: The server refuses to remove a version that is still listed.
  precondition: The rewrite reached every object, and the CRD has not changed since it began.
  undo: Switching storage back lists the old version again.
  kubectl: kubectl patch crd buses.gate.example.com --subresource status --type merge -p '{"status":{"storedVersions":["v1"]}}'
- id: install/buses.gate.example.com
  action: install
  crd: buses.gate.example.com
  what: Install the new CRD.
  why: Nothing that is stored stands in its way any more.
  precondition: Every object, simulated again, keeps its values and stays writable.
  undo: "`crdplan rollback` puts the old CRD back. One that is new stays."
  kubectl: crdplan report PLAN --body install/buses.gate.example.com | kubectl apply --server-side --force-conflicts -f -
- id: verify/buses.gate.example.com
  action: verify
  crd: buses.gate.example.com
  what: Compare every object with the backup and the prediction.
  why: The proof was a simulation; this is the cluster.
  precondition: The CRD is as the plan expects.
  undo: Nothing to undo.
findings:
- check: field-pruned
  severity: error
  crd: buses.gate.example.com
  version: v1
  path: spec.conductor
  count: 3
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: erased
  - namespace: default
    name: untouched
  consequence: Values at spec.conductor would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: drop spec.conductor."
  decision: false
  step: transform/buses.gate.example.com
  location:
    file: new.yaml
    line: 19
- check: field-pruned
  severity: error
  crd: buses.gate.example.com
  version: v1
  path: spec.depot
  count: 3
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: erased
  - namespace: default
    name: untouched
  consequence: Values at spec.depot would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: move spec.depot to spec.garage."
  decision: false
  step: transform/buses.gate.example.com
  location:
    file: new.yaml
    line: 19
- check: field-pruned
  severity: error
  crd: buses.gate.example.com
  version: v1
  path: spec.stops[].wait
  count: 3
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: erased
  - namespace: default
    name: untouched
  consequence: Values at spec.stops[].wait would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: move spec.stops[].wait to spec.stops[].dwell."
  decision: false
  step: transform/buses.gate.example.com
  location:
    file: new.yaml
    line: 26
- check: field-pruned
  severity: error
  crd: buses.gate.example.com
  version: v1
  path: status.cloudId
  count: 3
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: erased
  - namespace: default
    name: untouched
  consequence: Values at status.cloudId would be hidden at once, and lost at each object's next write.
  evidence: v1 does not declare this field.
  remedy: "A rule decides: move status.cloudId to status.providerId."
  decision: false
  step: transform/buses.gate.example.com
  location:
    file: new.yaml
    line: 27
- check: stored-version-dropped
  severity: error
  crd: buses.gate.example.com
  version: v1alpha1
  path: null
  count: 3
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: erased
  - namespace: default
    name: untouched
  consequence: The server would refuse the new CRD, because objects may still be stored as v1alpha1.
  evidence: v1alpha1 is the storage version, and the new CRD lacks it.
  remedy: The plan stores every object anew, then trims status.storedVersions.
  decision: false
  step: rewrite/buses.gate.example.com
  location:
    file: new.yaml
    line: 1
- check: managed-fields-stale
  severity: warning
  crd: buses.gate.example.com
  version: v1alpha1
  path: null
  count: 3
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: erased
  - namespace: default
    name: untouched
  consequence: Server-side apply of these objects would fail, and any other write would erase their field ownership.
  evidence: Their managedFields name v1alpha1, which the new CRD lacks.
  remedy: The plan changes those entries to the version that stays.
  decision: false
  step: rewrite/buses.gate.example.com
  location:
    file: new.yaml
    line: 1
- check: version-unserved
  severity: warning
  crd: buses.gate.example.com
  version: v1alpha1
  path: null
  count: 3
  examples:
  - namespace: default
    name: edited
  - namespace: default
    name: erased
  - namespace: default
    name: untouched
  consequence: Clients that use v1alpha1 would get 404.
  evidence: The new CRD does not serve it, and managedFields shows that objects were written through it.
  remedy: The plan goes on serving it until the operator is upgraded. Update manifests and scripts at that point.
  decision: false
  step: upgrade-operator
  location:
    file: new.yaml
    line: 1
- check: schema-changed
  severity: note
  crd: buses.gate.example.com
  version: v1
  path: null
  count: 0
  examples: []
  consequence: "The schema changes: 4 fields added, 4 fields removed."
  evidence: The installed v1alpha1 was compared with the new v1.
  remedy: Nothing. A change that affects a stored object has a finding of its own.
  decision: false
  location:
    file: new.yaml
    line: 9
releases: []
crds:
- name: buses.gate.example.com
  change: changed
  storedVersions: null
  objects: 3
  graph:
    nodes:
    - release: installed
      version: v1alpha1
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
  samples:
  - namespace: default
    name: edited
    changes:
    - path: spec.conductor
      effect: pruned
      type: string
    - path: spec.depot
      effect: pruned
      type: string
    - path: spec.stops[].wait
      effect: pruned
      type: integer
    - path: status.cloudId
      effect: pruned
      type: string
  - namespace: default
    name: erased
    changes:
    - path: spec.conductor
      effect: pruned
      type: string
    - path: spec.depot
      effect: pruned
      type: string
    - path: spec.stops[].wait
      effect: pruned
      type: integer
    - path: status.cloudId
      effect: pruned
      type: string
  - namespace: default
    name: untouched
    changes:
    - path: spec.conductor
      effect: pruned
      type: string
    - path: spec.depot
      effect: pruned
      type: string
    - path: spec.stops[].wait
      effect: pruned
      type: integer
    - path: status.cloudId
      effect: pruned
      type: string
bodies:
  bridge/buses.gate.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: buses.gate.example.com
    spec:
      conversion:
        strategy: None
      group: gate.example.com
      names:
        kind: Bus
        listKind: BusList
        plural: buses
        singular: bus
      scope: Namespaced
      versions:
      - name: v1alpha1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  conductor:
                    type: string
                  depot:
                    type: string
                  garage:
                    type: string
                  livery:
                    type: string
                  stops:
                    items:
                      properties:
                        dwell:
                          type: integer
                        name:
                          type: string
                        wait:
                          type: integer
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              status:
                properties:
                  cloudId:
                    type: string
                  providerId:
                    type: string
                type: object
            type: object
        served: true
        storage: true
        subresources:
          status: {}
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  conductor:
                    type: string
                  depot:
                    type: string
                  garage:
                    type: string
                  livery:
                    type: string
                  stops:
                    items:
                      properties:
                        dwell:
                          type: integer
                        name:
                          type: string
                        wait:
                          type: integer
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              status:
                properties:
                  cloudId:
                    type: string
                  providerId:
                    type: string
                type: object
            type: object
        served: true
        storage: false
        subresources:
          status: {}
  install/buses.gate.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: buses.gate.example.com
    spec:
      conversion:
        strategy: None
      group: gate.example.com
      names:
        kind: Bus
        listKind: BusList
        plural: buses
        singular: bus
      scope: Namespaced
      versions:
      - name: v1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  garage:
                    type: string
                  livery:
                    type: string
                  stops:
                    items:
                      properties:
                        dwell:
                          type: integer
                        name:
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              status:
                properties:
                  providerId:
                    type: string
                type: object
            type: object
        served: true
        storage: true
        subresources:
          status: {}
  installed/buses.gate.example.com:
    apiVersion: apiextensions.k8s.io/v1
    kind: CustomResourceDefinition
    metadata:
      name: buses.gate.example.com
    spec:
      conversion:
        strategy: None
      group: gate.example.com
      names:
        kind: Bus
        listKind: BusList
        plural: buses
        singular: bus
      scope: Namespaced
      versions:
      - name: v1alpha1
        schema:
          openAPIV3Schema:
            properties:
              spec:
                properties:
                  conductor:
                    type: string
                  depot:
                    type: string
                  stops:
                    items:
                      properties:
                        name:
                          type: string
                        wait:
                          type: integer
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              status:
                properties:
                  cloudId:
                    type: string
                type: object
            type: object
        served: true
        storage: true
        subresources:
          status: {}

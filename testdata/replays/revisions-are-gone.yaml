# The revisions before the last have been compacted.
rules: [{move: {from: spec.depot, to: spec.garage}}]
stop: was not watching
hasGap: true
revisions:
  - {metadata: {uid: u, resourceVersion: "1", generation: 1}, spec: {depot: south, garage: south}}
  - {metadata: {uid: u, resourceVersion: "2", generation: 2}, spec: {garage: south, seats: 1}}

# One write removes both fields, which a user may have meant.
rules: [{move: {from: spec.depot, to: spec.garage}}]
stop: gone from both
revisions:
  - {metadata: {uid: u, resourceVersion: "1", generation: 1}, spec: {depot: south, garage: south}}
  - {metadata: {uid: u, resourceVersion: "2", generation: 2}, spec: {}}

apiVersion: crdplan/v1
kind: Rules
rules:
- {crd: kilns.old.example.com, copy: {to: kilns.new.example.com, namespace: kilns}}

apiVersion: v2
name: couriers
version: 1.0.0

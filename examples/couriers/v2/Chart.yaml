apiVersion: v2
name: couriers
version: 2.0.0

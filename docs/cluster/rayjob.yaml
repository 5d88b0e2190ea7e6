# kubectl apply -f rayjob.yaml, on a cluster with the KubeRay operator, version 1.6 or later.
# It needs an image with this package, and a ReadWriteMany claim that holds the study and the data.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: fair-face-study
spec:
  entrypoint: python -m orchestrator run /shared/study.yaml --results /shared/results
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    # Without a token, anyone who can reach the pods could run code in them.
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: &image YOUR_IMAGE
              resources:
                limits: {cpu: 4, memory: 16Gi}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: YOUR_CLAIM}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: 32, memory: 128Gi, nvidia.com/gpu: 4}
                volumeMounts: *mounts
            volumes: *volumes

# An autoscaling Ray cluster on Kubernetes: a CPU head, and up to eight GPU workers.
# Replace REGISTRY, then `kubectl apply -f deploy/kuberay.yaml`. docs/cluster.md has the rest.
#
# It needs KubeRay 1.6 or newer, NVIDIA's device plug-in, and driver 580 or newer on the GPU nodes.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: oodsweep
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}
  headGroupSpec:
    # No CPUs for Ray: the head runs the driver alone, so no trial can starve it.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        containers:
          - name: ray-head
            image: REGISTRY/oodsweep:0.3.0
            env:
              # Ray cannot say what it may grow to. Keep this true to the worker groups.
              - {name: OODSWEEP_SCALES_TO, value: "[{cpu: 8, gpu: 1, count: 8}]"}
            # The store's AWS_* variables, unless the pods have a role. Workers get the driver's.
            envFrom:
              - secretRef: {name: oodsweep-store, optional: true}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: ray-worker
              image: REGISTRY/oodsweep:0.3.0
              resources:
                requests: {cpu: "8", memory: 28Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "8", memory: 28Gi, nvidia.com/gpu: "1"}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

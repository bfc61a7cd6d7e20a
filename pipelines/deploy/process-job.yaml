# Runs `sluice process` on an archive, spread over four pods. Name your image and your two volume claims, which every
# pod must be able to mount at once. To change the number of pods, change each 4 below.
apiVersion: batch/v1
kind: Job
metadata:
  name: sluice-process
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A pod that is tried again goes on where the last stopped. One with a bad file fails, and the others go on.
  backoffLimitPerIndex: 2
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget}]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sluice
          image: REGISTRY/sluice:0.2.0
          command: [sluice]
          args:
            - process
            - /archive
            - --model=yolox-nano
            - --track
            - --format=jsonl,csv
            - --shard=$(INDEX)/4
            - --output=/results
          env:
            - name: INDEX
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - {name: HOME, value: /tmp}
          resources:
            requests: {cpu: 2, memory: 1Gi}
            limits: {cpu: 2, memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: archive, mountPath: /archive, readOnly: true}
            - {name: results, mountPath: /results}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: archive, persistentVolumeClaim: {claimName: archive, readOnly: true}}
        - {name: results, persistentVolumeClaim: {claimName: results}}
        - {name: tmp, emptyDir: {}}

# helmfence's refusing rules under the flux profile, as a ValidatingAdmissionPolicy. It has no
# repairs, warnings, ways out or records, and it counts holders by entry.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cel
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: cel
    resourceRules:
      - apiGroups: [helm.toolkit.fluxcd.io]
        apiVersions: [v2]
        resources: [helmreleases]
        operations: [UPDATE]
  matchConditions:
    - name: installed
      expression: oldObject.?status.?storageNamespace.orValue('') != ''
  variables:
    - {name: flux, expression: "'finalizers.fluxcd.io'"}
    - {name: managed, expression: "'flux-plunger.cozystack.io/uninstall-fence'"}
    - {name: user, expression: request.userInfo.username}
    - {name: manager, expression: "request.?options.?fieldManager.orValue('')"}
    - {name: had, expression: "oldObject.metadata.?finalizers.orValue([])"}
    - {name: has, expression: "object.metadata.?finalizers.orValue([])"}
    - {name: dropped, expression: "variables.had.filter(f, !(f in variables.has))"}
    - {name: was, expression: oldObject.spec.?suspend.orValue(false)}
    - {name: is, expression: object.spec.?suspend.orValue(false)}
    - {name: resumes, expression: variables.was && !variables.is}
    - {name: terminating, expression: has(oldObject.metadata.deletionTimestamp)}
    - name: unhandled
      expression: >-
        variables.terminating && (variables.was || variables.flux in variables.had
        || oldObject.status.observedGeneration != oldObject.metadata.generation)
    - {name: inUninstall, expression: variables.unhandled || variables.managed in variables.had}
    - name: held
      expression: "oldObject.metadata.?managedFields.orValue([]).filter(e, e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())"
    - name: holds
      expression: "object.metadata.?managedFields.orValue([]).filter(e, e.?fieldsV1[?'f:spec'][?'f:suspend'].hasValue())"
    - name: plungerHolds
      expression: variables.is && variables.holds.exists(e, e.manager == 'flux-plunger' && e.operation == 'Apply')
  validations:
    - message: fence-removed
      expression: >-
        !variables.dropped.exists(f, f in [variables.managed, 'helmfence.dev/uninstall-fence'] && (variables.terminating
        ? variables.unhandled && (variables.is || !(variables.flux in variables.has))
        && !(f == variables.managed && variables.user == 'system:serviceaccount:cozy-fluxcd:flux-plunger' && variables.is && !variables.plungerHolds)
        : f == variables.managed && variables.plungerHolds))
    - message: flux-finalizer-removed
      expression: >-
        !(variables.inUninstall && variables.flux in variables.dropped && !variables.is
        && variables.user != 'system:serviceaccount:flux-system:helm-controller')
    - message: suspended-during-uninstall
      expression: "!(variables.unhandled && !variables.was && variables.is)"
    - message: suspension-shared
      expression: "!(variables.inUninstall && variables.resumes && size(variables.held) > 1)"
    - message: holders-erased
      expression: >-
        !(variables.inUninstall && variables.was && variables.is && size(variables.holds) < size(variables.held)
        && variables.held.exists(e, e.manager != variables.manager && !variables.holds.exists(n, n.manager == e.manager)))
    - message: resumed-into-uninstall
      expression: >-
        !(variables.terminating && variables.resumes) || size(variables.held) == 1 && (
        variables.managed in variables.had && variables.held[0].manager == 'flux-plunger' && variables.held[0].operation == 'Apply'
        || oldObject.metadata.?annotations[?'helmfence.dev/suspended-by'].orValue('') == variables.user
        && oldObject.metadata.?annotations[?'helmfence.dev/suspended-as'].orValue('') == variables.held[0].manager)
    - message: hold-lifted
      expression: >-
        !(variables.resumes && variables.held.exists(e, e.manager.startsWith('helmfence-hold/') && e.manager != variables.manager))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cel
spec:
  policyName: cel
  validationActions: [Deny]

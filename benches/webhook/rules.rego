# helmfence's refusing rules under the flux profile, for OPA. It has no repairs, warnings, ways out
# or records, so it does less for each review than helmfence does.
package system

flux := "finalizers.fluxcd.io"

managed := "flux-plunger.cozystack.io/uninstall-fence"

own := "helmfence.dev/uninstall-fence"

manager := "flux-plunger"

old := input.request.oldObject

new := input.request.object

user := input.request.userInfo.username

field_manager := object.get(input.request, ["options", "fieldManager"], "")

has(release, finalizer) if finalizer in release.metadata.finalizers

drops(finalizer) if {
	has(old, finalizer)
	not has(new, finalizer)
}

suspended(release) if release.spec.suspend == true

shares(release) := [entry |
	suspended(release)
	some entry in release.metadata.managedFields
	not entry.subresource
	entry.fieldsV1["f:spec"]["f:suspend"]
]

holders(release) := {entry.manager | some entry in shares(release)}

manager_holds(release) if {
	some entry in shares(release)
	[entry.manager, entry.operation] == [manager, "Apply"]
}

terminating if old.metadata.deletionTimestamp

handled if {
	terminating
	not suspended(old)
	not has(old, flux)
	old.status.observedGeneration == old.metadata.generation
}

unhandled if {
	terminating
	not handled
}

in_uninstall if unhandled

in_uninstall if has(old, managed)

resumes if {
	suspended(old)
	not suspended(new)
}

may_drop(_) if {
	not suspended(new)
	has(new, flux)
}

may_drop(fence) if {
	fence == managed
	user == "system:serviceaccount:cozy-fluxcd:flux-plunger"
	suspended(new)
	not manager_holds(new)
}

ends_own if {
	old.metadata.annotations["helmfence.dev/suspended-by"] == user
	holders(old) == {old.metadata.annotations["helmfence.dev/suspended-as"]}
}

ends_own if {
	has(old, managed)
	manager_holds(old)
	count(holders(old)) == 1
}

fired contains "fence-removed" if {
	unhandled
	some fence in [managed, own]
	drops(fence)
	not may_drop(fence)
}

fired contains "fence-removed" if {
	not terminating
	drops(managed)
	manager_holds(new)
}

fired contains "flux-finalizer-removed" if {
	in_uninstall
	drops(flux)
	not suspended(new)
	user != "system:serviceaccount:flux-system:helm-controller"
}

fired contains "suspended-during-uninstall" if {
	unhandled
	not suspended(old)
	suspended(new)
}

fired contains "suspension-shared" if {
	in_uninstall
	resumes
	count(holders(old)) > 1
}

fired contains "holders-erased" if {
	in_uninstall
	suspended(new)
	count(holders(new)) < count(holders(old))
	count((holders(old) - holders(new)) - {field_manager}) > 0
}

fired contains "resumed-into-uninstall" if {
	terminating
	resumes
	not ends_own
}

fired contains "hold-lifted" if {
	resumes
	some holder in holders(old)
	startswith(holder, "helmfence-hold/")
	holder != field_manager
}

refusals := [rule | old.status.storageNamespace != ""; some rule in fired]

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": count(refusals) == 0,
		"status": {"message": concat(", ", refusals)},
	},
}

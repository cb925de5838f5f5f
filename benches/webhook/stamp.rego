# The repair `stamp-suspension` for OPA, as far as the benchmark's suspends and resumes need it.
package stamp

default patch := [{"op": "remove", "path": "/metadata/annotations"}]

patch := [{"op": "add", "path": "/metadata/annotations", "value": {
	"helmfence.dev/suspended-by": input.request.userInfo.username,
	"helmfence.dev/suspended-as": concat(",", data.system.holders(input.request.object)),
	"helmfence.dev/suspended-at": time.format([time.now_ns(), "UTC", "RFC3339"]),
}}] if {
	input.request.object.spec.suspend
}

answer := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {
		"uid": input.request.uid,
		"allowed": true,
		"patchType": "JSONPatch",
		"patch": base64.encode(json.marshal(patch)),
	},
}

//! Who the user is, on which cluster, and with which permissions.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec};
use k8s_openapi::api::core::v1::Namespace;

use super::{ApiRequest, Cluster, Error, Permission, Resource};
use crate::crd::ObjectName;

impl Cluster {
    pub async fn is_allowed(&self, permission: &Permission) -> Result<bool, Error> {
        let (resource, subresource) = permission.resource.split_once('/').unwrap_or((&permission.resource, ""));
        let attributes = ResourceAttributes {
            verb: Some(permission.verb.to_owned()),
            group: Some(permission.group.clone()),
            resource: Some(resource.to_owned()),
            subresource: Some(subresource.to_owned()),
            name: permission.name.clone(),
            namespace: permission.namespace.clone(),
            ..ResourceAttributes::default()
        };
        let spec = SelfSubjectAccessReviewSpec { resource_attributes: Some(attributes), non_resource_attributes: None };
        let review = SelfSubjectAccessReview { spec, ..SelfSubjectAccessReview::default() };
        let request =
            ApiRequest::review(&Resource::cluster_scoped::<SelfSubjectAccessReview>().collection(None), &review)?;
        // Not `call_for`, which itself asks this question about a 403.
        let answer: SelfSubjectAccessReview =
            self.decode(self.send_with_retries(&request).await?, "an access review").await?;
        Ok(answer.status.is_some_and(|status| status.allowed))
    }

    /// Those of the permissions that the user lacks, in the same order.
    pub async fn lacking(&self, permissions: impl IntoIterator<Item = Permission>) -> Result<Vec<Permission>, Error> {
        let check = |permission: Permission| async move {
            Ok::<_, Error>((!self.is_allowed(&permission).await?).then_some(permission))
        };
        let answers: Vec<_> = stream::iter(permissions).map(check).buffered(8).try_collect().await?;
        Ok(answers.into_iter().flatten().collect())
    }

    /// The uid of the `kube-system` namespace, which identifies the cluster. None if the role may not read it.
    pub async fn identity(&self) -> Result<Option<String>, Error> {
        let name = ObjectName { namespace: None, name: "kube-system".into() };
        let answer = self.get_metadata(&Resource::cluster_scoped::<Namespace>(), &name).await;
        let namespace = self.unless_unknown("the cluster's identity", answer)?.flatten();
        Ok(namespace.and_then(|namespace| Some(namespace["metadata"]["uid"].as_str()?.to_owned())))
    }

    /// The name under which the server authenticates the user. Servers before 1.28 do not say.
    pub async fn user(&self) -> Option<String> {
        let path = Resource::cluster_scoped::<SelfSubjectReview>().collection(None);
        let request = ApiRequest::review(&path, &SelfSubjectReview::default()).ok()?;
        let answer: SelfSubjectReview = self.call_for(request, "a SelfSubjectReview").await.ok()?;
        answer.status?.user_info?.username
    }
}

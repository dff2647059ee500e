//! The Applications of an ApplicationSet. Its generators can ask any service, so only the cluster knows them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::context::Lookup;
use super::objects::ARGO_CD;
use crate::crd::object;
use crate::json::Value;

pub async fn applications(set: &Value, lookup: &mut Lookup<'_, '_>) -> Result<Vec<Value>> {
    let cluster = lookup.tools.cluster.context("only a cluster knows the Applications that it generates")?;
    let list = async |kind: &str| {
        let resources = cluster.resources_of_group(ARGO_CD).await?;
        let resource = resources.iter().find(|it| it.kind == kind).context("Argo CD is not installed")?;
        let (mut pages, mut found) = (cluster.pages(resource), Vec::new());
        while let Some(page) = pages.next().await? {
            found.extend(page.items);
        }
        // The Application that installs the set may give it its namespace.
        found.retain(|it| object::namespace(set).is_none_or(|namespace| object::namespace(it) == Some(namespace)));
        anyhow::Ok(found)
    };
    let sets = list("ApplicationSet").await.context("the cluster's ApplicationSets cannot be listed")?;
    let live = sets.iter().find(|live| object::name(live) == object::name(set)).context("the cluster lacks it")?;
    let is_as_in_git = |field: &&str| live["spec"][*field] == set["spec"][*field];
    ensure!(["generators", "templatePatch"].iter().all(is_as_in_git), "its generators are not those in the cluster");

    let mut applications = list("Application").await.context("the cluster's Applications cannot be listed")?;
    let is_the_set = |owner: &Value| owner["kind"] == "ApplicationSet" && owner["name"] == object::name(set);
    applications.retain(|application| object::meta_list(application, "ownerReferences").iter().any(is_the_set));
    let (before, after) = (&live["spec"]["template"]["spec"], &set["spec"]["template"]["spec"]);
    for application in &mut applications {
        carry_over(before, after, &mut application["spec"])
            .context("its template differs from the cluster's in a part that has parameters")?;
    }
    lookup.missing.push("the Applications that its generators would add or change".into());
    Ok(applications)
}

/// Makes an edit of the template, such as a chart's version, in what was generated from it. None if that takes a parameter.
fn carry_over(before: &Value, after: &Value, generated: &mut Value) -> Option<()> {
    match (before, after, &mut *generated) {
        _ if before == after => Some(()),
        (Value::Object(old), Value::Object(new), Value::Object(_)) => {
            let keys: BTreeSet<_> = old.keys().chain(new.keys()).map(|key| key.as_str()).collect();
            keys.into_iter().try_for_each(|key| carry_over(&before[key], &after[key], &mut generated[key]))?;
            generated.as_object_mut()?.retain(|key, _| new.contains_key(key) || !old.contains_key(key));
            Some(())
        }
        (Value::Array(old), Value::Array(new), Value::Array(items)) if [old.len(), new.len()] == [items.len(); 2] => {
            items.iter_mut().enumerate().try_for_each(|(index, item)| carry_over(&old[index], &new[index], item))
        }
        // A value that is not the template's own comes from a parameter, a generator or the `templatePatch`.
        (_, _, value) => (value == before && !after.to_string().contains("{{")).then(|| *value = after.clone()),
    }
}

//! The reference page: tables of the CRD's fields and rules, set into `reference.md`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

pub fn page(crd: &CustomResourceDefinition) -> String {
    let root = &json!(crd.spec.versions)[0]["schema"]["openAPIV3Schema"]["properties"];
    let fields = section("spec", &root["spec"]) + &section("status", &root["status"]);
    include_str!("reference.md").replace("{fields}", fields.trim_end())
}

/// A table of an object's fields and a list of their rules, then the same for each object among them.
fn section(path: &str, schema: &Value) -> String {
    let Some(fields) = schema["properties"].as_object() else { return String::new() };
    let mut table = format!("### `{path}`\n\n| Field | Type | Description |\n|---|---|---|\n");
    let mut rules: String = messages(schema).map(|message| format!("- {message}\n")).collect();
    let mut nested = String::new();
    for (name, field) in fields {
        let path = format!("{path}.{name}");
        let required = list(&schema["required"]).any(|required| required == name);
        table += &format!("| `{name}` | {} | {} |\n", type_of(&path, field), describe(field, required));
        if field["properties"].is_object() {
            nested += &section(&path, field);
        } else {
            rules.extend(messages(field).map(|message| format!("- `{name}`: {message}\n")));
            nested += &section(&format!("{path}[]"), &field["items"]);
        }
    }
    let rules = if rules.is_empty() { rules } else { format!("The API server enforces:\n\n{rules}\n") };
    format!("{table}\n{rules}{nested}")
}

fn type_of(path: &str, field: &Value) -> String {
    match text(&field["type"]) {
        "array" => format!("list of {}", type_of(path, &field["items"])),
        "object" if field["properties"].is_object() => format!("[object](#{})", path.replace('.', "").to_lowercase()),
        "object" => "map of string".into(),
        _ if field["format"] == "date-time" => "time".into(),
        scalar => scalar.into(),
    }
}

fn describe(field: &Value, required: bool) -> String {
    let mut sentences = vec![text(&field["description"]).to_owned()];
    if required {
        sentences.insert(0, "**Required.**".into());
    }
    let values: Vec<_> = list(&field["enum"]).map(|value| format!("`{}`", text(value))).collect();
    if !values.is_empty() {
        sentences.push(format!("Values: {}.", values.join(", ")));
    }
    if let Some(default) = field["default"].as_str() {
        sentences.push(format!("Default: `{default}`."));
    }
    for (keyword, bound, unit) in [
        ("minimum", "At least", ""),
        ("maximum", "At most", ""),
        ("maxLength", "At most", " characters"),
        ("maxItems", "At most", " items"),
    ] {
        sentences.extend(field[keyword].as_f64().map(|limit| format!("{bound} {limit}{unit}.")));
    }
    if field["additionalProperties"].is_object() {
        sentences.extend(field["maxProperties"].as_i64().map(|limit| format!("At most {limit} entries.")));
    }
    sentences.join(" ")
}

fn messages(schema: &Value) -> impl Iterator<Item = &str> {
    list(&schema["x-kubernetes-validations"]).map(|rule| text(&rule["message"]))
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

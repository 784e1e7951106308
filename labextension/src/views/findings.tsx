/** The findings, the root cause first. All their wording is the report's. */

import * as React from 'react';

import type { Action } from '../actions';
import { type Finding, type Framework, type Report, SIGNS } from '../report';
import { Rows } from './comparison';
import { ActionButton, AdviceView, Breakable } from './text';

const ROWS_SHOWN = 3;

function FindingRows({ rows, columns }: Finding): JSX.Element {
  const shown = rows.length > ROWS_SHOWN + 1 ? ROWS_SHOWN : rows.length;
  const plain = rows.map(row => ({ ...row, differs: false }));
  return (
    <>
      <Rows rows={plain.slice(0, shown)} columns={columns} />
      {shown < rows.length && (
        <details>
          <summary>{rows.length - shown} more</summary>
          <Rows rows={plain.slice(shown)} columns={columns} />
        </details>
      )}
    </>
  );
}

interface Buttons {
  fix?: Action;
  install?: Action;
}

function FindingView(props: { finding: Finding; repeated: boolean } & Buttons): JSX.Element {
  const { finding, repeated, fix: button, install } = props;
  const { origin, fix } = finding;
  return (
    <article className="jp-GpuDoctor-finding" data-severity={finding.severity}>
      <div className="jp-GpuDoctor-code jp-GpuDoctor-quiet">
        {finding.severity}[{finding.code}]
      </div>
      <h3>{finding.title}</h3>
      {button && <ActionButton action={button} primary />}
      {install && <ActionButton action={install} primary />}
      {fix && repeated && (
        <p>
          <b>Fix:</b> the same as above.
        </p>
      )}
      {fix && !repeated && !button && <AdviceView label="Fix" advice={fix} />}
      {fix?.lasting && !repeated && <AdviceView label="Lasting fix" advice={fix.lasting} />}
      {finding.evidence.map((sentence, index) => (
        <p key={index}>
          {index === 0 && <b>Why: </b>}
          {sentence}
        </p>
      ))}
      <FindingRows {...finding} />
      {origin && (
        <p>
          <b>Where:</b>{' '}
          <span className="jp-GpuDoctor-code">
            <Breakable text={origin.line ? `${origin.file}:${origin.line}` : origin.file} />
          </span>{' '}
          {origin.text}
        </p>
      )}
      {origin?.quote && (
        <pre>
          <Breakable text={origin.quote} />
        </pre>
      )}
      {finding.proof && (
        <p>
          <b>Proven:</b> {finding.proof.charAt(0).toUpperCase() + finding.proof.slice(1)}.
        </p>
      )}
    </article>
  );
}

function FrameworkLine({ title, imported, usable, status }: Framework): JSX.Element {
  const sign = SIGNS[usable === null ? 'unknown' : usable ? 'ok' : 'broken'];
  return (
    <p>
      {sign} {title}
      {imported && ' (imported)'}: {status}
    </p>
  );
}

export function Findings({ report, ...buttons }: { report: Report } & Buttons): JSX.Element {
  const frameworks = report.kernel?.frameworks ?? [];
  const fixes = report.findings.map(finding => JSON.stringify(finding.fix));
  const ruledOut = report.ruled_out.length ? [`Ruled out: ${report.ruled_out.join(', ')}.`] : [];
  return (
    <>
      {frameworks.length > 1 &&
        frameworks.map((framework, index) => <FrameworkLine key={index} {...framework} />)}
      {report.findings.map((finding, index) => (
        <FindingView
          key={index}
          finding={finding}
          repeated={fixes.indexOf(JSON.stringify(finding.fix)) < index}
          {...(index === 0 ? buttons : {})}
        />
      ))}
      {[...ruledOut, ...report.limits].map((line, index) => (
        <p key={index} className="jp-GpuDoctor-quiet">
          {line}
        </p>
      ))}
    </>
  );
}
